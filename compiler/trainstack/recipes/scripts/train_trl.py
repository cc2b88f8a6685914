"""Runs one of TRL's trainers under torchrun: `train_trl.py SETTINGS.json`.

TRL's own scripts ignore unknown settings, and never resume by themselves.
"""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import functools
import json
import math
import os
import shutil
import signal
import string
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

import datasets
import torch
import transformers
import trl

COMPLETE = "complete"
"""Written in a checkpoint once every rank has saved its part."""


class NoStepsLeft(Exception):
    """Resumed from its last step, the trainer would take one more."""


class Progress(transformers.TrainerCallback):  # type: ignore[misc]
    """Saves by the clock and on SIGTERM, marks whole checkpoints, and keeps metrics.json up to date."""

    def __init__(self, output: Path, save_minutes: float) -> None:
        self.output = output
        self.save_seconds = save_minutes * 60
        self.saved_at = time.monotonic()
        self.signalled = False
        self.stopped_early = False

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step >= state.max_steps:
            raise NoStepsLeft
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "signalled", True))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Saving is collective, so the ranks must agree on the step, whatever their clocks and signals say.
        due = time.monotonic() - self.saved_at >= self.save_seconds
        votes = torch.tensor([self.signalled, due], dtype=torch.int32, device=args.device)
        if torch.distributed.is_initialized():
            torch.distributed.all_reduce(votes)
        stop, save = (bool(vote) for vote in votes.tolist())
        last = state.global_step >= state.max_steps
        self.stopped_early = stop and not last
        control.should_training_stop |= stop
        control.should_save |= stop or save or last
        control.should_log |= last

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        wait_for_all()
        if state.is_world_process_zero:
            Path(args.output_dir, f"checkpoint-{state.global_step}", COMPLETE).touch()
        self.saved_at = time.monotonic()

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        # TRL would go on to the end, and learn nothing.
        if "reward" in logs and (logs["reward"] is None or math.isnan(logs["reward"])):
            sys.exit("no reward function gave a number for any completion since the last log")
        if not state.is_world_process_zero:
            return
        # The history is restored on resuming. The trainer's own `train_loss` is wrong after that, so it is left out.
        latest = {key: value for entry in state.log_history for key, value in entry.items()}
        wanted = ("loss", "eval_loss", "accuracy", "eval_accuracy", "rewards/accuracies", "reward", "eval_reward")
        draft = self.output / ".metrics.json"
        draft.write_text(json.dumps({key: latest[key] for key in (*wanted, "epoch", "step") if key in latest}))
        draft.replace(self.output / "metrics.json")


class DistillingTrainer(trl.SFTTrainer):  # type: ignore[misc]
    """On the tokens that SFT would learn, the student learns the teacher's whole distribution."""

    def __init__(self, teacher: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        dtype = torch.bfloat16 if self.args.bf16 else torch.float16 if self.args.fp16 else torch.float32
        model = transformers.AutoModelForCausalLM.from_pretrained(teacher, dtype=dtype).eval().requires_grad_(False)
        if model.config.vocab_size != self.model.config.vocab_size:
            sys.exit("the teacher and the student have different vocabularies")
        shard = self.is_fsdp_enabled
        self.teacher = trl.models.prepare_fsdp(model, self.accelerator) if shard else model.to(self.args.device)

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        learnt = inputs["labels"][:, 1:] != -100
        text = {"input_ids": inputs["input_ids"], "attention_mask": inputs["attention_mask"], "use_cache": False}
        with torch.no_grad():
            wanted = self.teacher(**text).logits[:, :-1][learnt].float().log_softmax(-1)
        outputs = model(**text)
        got = outputs.logits[:, :-1][learnt].float().log_softmax(-1)
        total = torch.nn.functional.kl_div(got, wanted, log_target=True, reduction="sum")
        # The count covers every rank and pass of the step, and gradients are averaged over the ranks.
        tokens = learnt.sum() if num_items_in_batch is None else num_items_in_batch / self.args.world_size
        loss = total / tokens.clamp(min=1)
        return (loss, outputs) if return_outputs else loss


def wait_for_all() -> None:
    if torch.distributed.is_initialized():
        torch.distributed.barrier()


def last_whole_checkpoint(folder: Path, tidy: bool) -> str | None:
    """Half-written ones are removed, or the trainer would count them among those that it keeps."""
    found = sorted(folder.glob("checkpoint-[0-9]*"), key=lambda path: int(path.name.split("-")[1]))
    whole = [path for path in found if (path / COMPLETE).exists()]
    if tidy:
        for path in set(found) - set(whole):
            shutil.rmtree(path)
    wait_for_all()
    return str(whole[-1]) if whole else None


def fill_template(row: dict[str, Any], template: str, with_completion: bool) -> dict[str, str]:
    """With a completion, that is the template's last field and what follows; the loss is taken on it alone."""
    pieces = list(string.Formatter().parse(template))
    cut = max(index for index, piece in enumerate(pieces) if piece[1])
    texts = [text for literal, field, _, _ in pieces for text in (literal, str(row[field]) if field else "")]
    if not with_completion:
        return {"prompt": "".join(texts)}
    # Tokenizers join a space to the word after it.
    prompt = "".join(texts[: 2 * cut + 1]).rstrip(" ")
    return {"prompt": prompt, "completion": "".join(texts)[len(prompt) :]}


def load_data(settings: dict[str, Any], source: str, split: str) -> Any:
    if source.endswith((".jsonl", ".json", ".jsonl.gz")):
        data = datasets.load_dataset("json", data_files=source, split="train")
    else:
        data = datasets.load_dataset(source, name=settings["dataset_config"], split=split)
    data = data.rename_columns({have: want for want, have in settings["columns"].items()})
    if template := settings["prompt_template"]:
        fields = {field for _, field, _, _ in string.Formatter().parse(template) if field}
        if missing := sorted(fields - set(data.column_names)):
            sys.exit(f"prompt_template names {missing}, but {source} has only {data.column_names}")
        is_sft = settings["trainer"] == "SFT"
        data = data.map(
            fill_template,
            fn_kwargs={"template": template, "with_completion": is_sft},
            remove_columns=data.column_names if is_sft else None,
        )
    return data


def configure(settings: dict[str, Any]) -> tuple[Any, Any]:
    """The trainer's arguments and the model's. An unknown setting raises TypeError, before anything is loaded."""
    values = dict(settings["arguments"])
    of_model = {field.name for field in dataclasses.fields(trl.ModelConfig)}
    model = trl.ModelConfig(**{key: values.pop(key) for key in of_model & set(values)})
    per_pass = values["per_device_train_batch_size"] * int(os.environ["WORLD_SIZE"])
    passes, left_over = divmod(settings["global_batch"], per_pass)
    if left_over:
        sys.exit(f"global_batch {settings['global_batch']} is not a multiple of micro_batch x processes, {per_pass}")
    values["model_init_kwargs"] = {
        "revision": model.model_revision,
        "attn_implementation": model.attn_implementation,
        "dtype": model.dtype,
        **values.get("model_init_kwargs", {}),
    }
    return getattr(trl, settings["trainer"] + "Config")(gradient_accumulation_steps=passes, **values), model


def merge_adapter(output: Path, trainer: Any, dtype: str) -> None:
    import peft

    merged = peft.AutoPeftModelForCausalLM.from_pretrained(output / "model", dtype=dtype).merge_and_unload()
    merged.save_pretrained(output / "merged")
    trainer.processing_class.save_pretrained(output / "merged")


def prepare_grpo(settings: dict[str, Any], arguments: Any, train: Any, held_out: Any) -> tuple[Any, Any, Any]:
    """What makes the trainer, and its two data sets."""
    import grpo_task  # type: ignore[import-not-found]  # It is shipped beside this file.

    names, limit = settings["rewards"], settings["prompt_length"]
    rewards = [grpo_task.load_reward(name, Path(settings["output"], "packages")) for name in names]

    def make(**given: Any) -> Any:
        trainer = trl.GRPOTrainer(reward_funcs=rewards, **given)
        prompts = arguments.generation_batch_size // arguments.num_generations
        trainer.train_dataset = grpo_task.short_prompts(trainer.train_dataset, trainer, limit, prompts)
        trainer.eval_dataset = held_out and grpo_task.short_prompts(trainer.eval_dataset, trainer, limit, 1)
        return trainer

    train = grpo_task.with_prompts(train, names, settings["dataset"])
    return make, train, held_out and grpo_task.with_prompts(held_out, names, settings["eval_dataset"])


def exit_without_freeing() -> NoReturn:
    """Freeing the trainer can deadlock with a thread of its process group, and the job would then keep its nodes."""
    atexit._run_exitfuncs()  # loggers send their last entries
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def main() -> None:
    settings = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    output = Path(settings["output"])
    (output / "finished").unlink(missing_ok=True)  # left by a shorter run that this one continues
    arguments, model = configure(settings)
    first = arguments.process_index == 0
    kind = getattr(trl, settings["trainer"] + "Trainer")
    with arguments.main_process_first(local=False, desc="loading the data"):
        train = load_data(settings, settings["dataset"], settings["split"])
        held_out = settings["eval_dataset"] and load_data(settings, settings["eval_dataset"], settings["eval_split"])
        if settings["trainer"] == "GRPO":
            kind, train, held_out = prepare_grpo(settings, arguments, train, held_out)
    # Adapters and new heads are drawn before the trainer seeds itself.
    transformers.set_seed(arguments.seed)
    progress = Progress(output, settings["save_minutes"])
    if settings["teacher"]:
        kind = functools.partial(DistillingTrainer, settings["teacher"])
    trainer = kind(
        model=model.model_name_or_path,
        args=arguments,
        train_dataset=train,
        eval_dataset=held_out,
        quantization_config=trl.get_quantization_config(model),
        peft_config=trl.get_peft_config(model),
        callbacks=[progress],
    )
    checkpoint = last_whole_checkpoint(Path(arguments.output_dir), tidy=first)
    if checkpoint and first:
        print(f"Resuming from {checkpoint}", flush=True)
    with contextlib.suppress(NoStepsLeft):
        trainer.train(resume_from_checkpoint=checkpoint)
    if not progress.stopped_early:
        trainer.save_model(str(output / "model"))
    trainer.end()
    if first and not progress.stopped_early:
        if settings["merge"]:
            merge_adapter(output, trainer, model.dtype)
        (output / "finished").touch()
    exit_without_freeing()


if __name__ == "__main__":
    main()
