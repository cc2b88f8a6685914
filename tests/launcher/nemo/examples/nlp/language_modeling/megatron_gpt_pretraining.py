"""Stands in for NeMo: resumes from its log folder, and at `max_time` saves half-way and exits 0, as Lightning does."""

import json
import os
import sys
import time
from pathlib import Path

import yaml

options = dict(argument.split("=", 1) for argument in sys.argv[1:])
config = yaml.safe_load(Path(options["--config-path"], options["--config-name"]).read_text())
trainer, folder = config["trainer"], Path(config["exp_manager"]["explicit_log_dir"])

assert "TORCHELASTIC_RUN_ID" in os.environ and "SLURM_NTASKS" not in os.environ
assert int(os.environ["WORLD_SIZE"]) == trainer["num_nodes"] * trainer["devices"]
assert int(os.environ["SLURM_NTASKS_PER_NODE"]) == trainer["devices"]
if source := config["model"].get("restore_from_path"):
    assert Path(source).exists()

while Path(config["run"]["results_dir"]).with_suffix(".hold").exists():
    time.sleep(0.1)

if os.environ["RANK"] == "0":
    checkpoint = folder / "checkpoint.json"
    runs = json.loads(checkpoint.read_text()) if checkpoint.exists() else []
    step = trainer["max_steps"]
    if trainer.get("max_time") and not runs:
        time.sleep(int(trainer["max_time"].rpartition(":")[2]))
        step //= 2
    runs.append(
        {"step": step, "job": os.environ.get("SLURM_JOB_NAME"), "key": len(os.environ.get("WANDB_API_KEY", ""))}
    )
    checkpoint.write_text(json.dumps(runs))
