"""The targets and templates that NVIDIA publishes for Customizer, so that a job request can be imported alone."""

from typing import Any, NamedTuple

Layout = tuple[int, int, int, int]
"""GPUs on each node, nodes, tensor parallel, pipeline parallel."""


class Published(NamedTuple):
    hub_name: str
    layouts: dict[str, dict[str, Layout]]
    """GPU -> `lora`, `all_weights` or `dpo` -> its layout."""
    has_own_code: bool = False


_ONE = (1, 1, 1, 1)
_LORA_ON_ONE = {"A100": {"lora": _ONE}, "L40": {"lora": _ONE}}
_SMALL = {
    "A100": {"lora": _ONE, "all_weights": _ONE, "dpo": _ONE},
    "L40": {"lora": _ONE, "all_weights": _ONE, "dpo": (2, 1, 2, 1)},
}
_MEDIUM = {
    "A100": {"lora": _ONE, "all_weights": (8, 1, 4, 2), "dpo": (8, 1, 8, 1)},
    "L40": {"lora": (2, 1, 2, 1), "all_weights": (4, 2, 4, 2), "dpo": (4, 2, 8, 1)},
}
_LARGE = {"A100": {"lora": (4, 1, 4, 1)}, "L40": {"lora": (4, 2, 4, 2)}}
_FULL_ON_ONE = {"A100": {"all_weights": _ONE}, "L40": {"all_weights": _ONE}}
_EMBEDDING = Published("nvidia/llama-nemotron-embed-1b-v2", _FULL_ON_ONE, has_own_code=True)

TARGETS = {
    "llama-3.2-1b": Published("meta-llama/Llama-3.2-1B", _SMALL),
    "llama-3.2-1b-instruct": Published("meta-llama/Llama-3.2-1B-Instruct", _SMALL),
    "llama-3.2-3b-instruct": Published("meta-llama/Llama-3.2-3B-Instruct", _LORA_ON_ONE),
    "llama-3.1-8b-instruct": Published("meta-llama/Llama-3.1-8B-Instruct", _MEDIUM),
    "nemotron-nano-llama-3.1-8b": Published("nvidia/Llama-3.1-Nemotron-Nano-8B-v1", _MEDIUM),
    "llama3-70b-instruct": Published("meta-llama/Meta-Llama-3-70B-Instruct", _LARGE),
    "llama-3.1-70b-instruct": Published("meta-llama/Llama-3.1-70B-Instruct", _LARGE),
    "llama-3.3-70b-instruct": Published("meta-llama/Llama-3.3-70B-Instruct", _LARGE),
    "nemotron-super-llama-3.3-49b": Published("nvidia/Llama-3_3-Nemotron-Super-49B-v1", _LARGE, has_own_code=True),
    "phi-4": Published("microsoft/phi-4", {"A100": {"lora": _ONE}, "L40": {"lora": (2, 1, 1, 1)}}),
    "llama-3.2-1b-embedding": _EMBEDDING,
    "llama-3.2-nv-embedqa-1b": _EMBEDDING,
    "llama-3.2-nv-embedqa-1b-v2": _EMBEDDING,
}

# For each student, the next larger model that has its tokenizer and its kind of tuning.
TEACHERS = {
    "meta-llama/Llama-3.2-1B": "meta-llama/Llama-3.2-3B",
    "meta-llama/Llama-3.2-1B-Instruct": "meta-llama/Llama-3.2-3B-Instruct",
    "meta-llama/Llama-3.2-3B-Instruct": "meta-llama/Llama-3.1-8B-Instruct",
    "meta-llama/Llama-3.1-8B-Instruct": "meta-llama/Llama-3.1-70B-Instruct",
}


def short_name(name: str) -> str:
    """Without its namespace."""
    return name.rpartition("/")[2].lower()


def find_target(name: str) -> Published | None:
    return TARGETS.get(short_name(name).partition("@")[0])


def find_template(name: str) -> dict[str, Any] | None:
    """The config that a name such as `meta/llama-3.1-8b-instruct@v1.0.0+A100` has in a new installation."""
    target = find_target(name)
    layouts = target.layouts.get(name.rpartition("+")[2].upper()) if target else None
    if not layouts:
        return None
    sizes = ("num_gpus", "num_nodes", "tensor_parallel_size", "pipeline_parallel_size")
    options = [
        {
            "training_type": "dpo" if kind == "dpo" else "sft",
            "finetuning_type": "all_weights" if kind == "dpo" else kind,
            **dict(zip(sizes, layout, strict=True)),
        }
        for kind, layout in layouts.items()
    ]
    return {
        "target": name,
        "training_options": options,
        "max_seq_length": 2048 if target is _EMBEDDING else 4096,
        "prompt_template": "{prompt} {completion}",
    }
