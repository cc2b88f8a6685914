# One stage for each recipe. pinned/NAME.json holds what it expands to, which must never change once released.
name: pinned
stages:
  trl-sft: {recipe: trl/sft, model: Qwen/Qwen3-0.6B, gpus: 2, with: {dataset: trl-lib/Capybara}}
  trl-sft-qlora:
    recipe: trl/sft@1
    model: Qwen/Qwen3-0.6B
    gpus: 1
    training: {method: qlora}
    with: {dataset: /workspace/a.jsonl, eval_dataset: /workspace/b.jsonl, prompt_template: "Q: {q} A: {a}"}
  trl-dpo: {recipe: trl/dpo, model: Qwen/Qwen3-0.6B, gpus: 1, training: {method: lora}, with: {dataset: a/b}}
  trl-distill:
    {recipe: trl/distill, model: Qwen/Qwen3-0.6B, gpus: 1, training: {teacher: Qwen/Qwen3-4B}, with: {dataset: a/b}}
  trl-grpo:
    {recipe: trl/grpo, model: Qwen/Qwen3-0.6B, gpus: 3, with: {dataset: a/b, eval_dataset: a/b, reward: math}}
  trl-reward: {recipe: trl/reward, model: Qwen/Qwen3-0.6B, with: {dataset: a/b}}
  automodel-sft:
    recipe: automodel/sft
    model: meta-llama/Llama-3.1-8B
    gpus: 8
    training: {method: lora, tensor_parallel: 2, pipeline_parallel: 2, global_batch: 16}
    with: {dataset: /workspace/a.jsonl, prompt_template: "{input} {output}"}
  automodel-embed:
    {recipe: automodel/embed, model: meta-llama/Llama-3.2-1B, gpus: 1, with: {dataset: /workspace/a.jsonl}}
  megatron-pretrain:
    recipe: megatron/pretrain
    model: meta-llama/Llama-3.1-8B
    nodes: 2
    gpus: 8
    training: {tensor_parallel: 2, global_batch: 128}
    with: {data: "/workspace/web_{08..09}", tokenizer: meta-llama/Llama-3.1-8B, max_steps: 1000}
  nemo-pile: {recipe: nemo/pile}
  nemo-squad: {recipe: nemo/squad}
  nemo-pretrain:
    {recipe: nemo/pretrain, model: gpt3-126m, gpus: 8, with: {data: {/workspace/a: 3, /workspace/b: 1}, max_steps: 500}}
  nemo-peft:
    recipe: nemo/peft
    gpus: 4
    with: &files {checkpoint: /workspace/m.nemo, dataset: /workspace/a.jsonl, eval_dataset: /workspace/b.jsonl}
  nemo-reward: {recipe: nemo/reward, gpus: 8, with: *files}
  nemo-ppo: {recipe: nemo/ppo, nodes: 2, gpus: 8, with: {<<: *files, reward_model: /workspace/r.nemo}}
  curator: {recipe: curator, nodes: 2, gpus: 8, with: {script_command: gpu_exact_dups --output-dir /workspace/out}}
