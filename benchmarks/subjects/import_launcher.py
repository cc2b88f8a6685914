"""`import launcher`, and a dry run of `launch`, beside plain Hydra composing the same tree, in CPU time.

It needs NeMo Launcher's `conf` folder: set NEMO_LAUNCHER_CONF.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import PEERS, TRAINSTACK, Command, Row, side_by_side

CONF = Path(os.environ.get("NEMO_LAUNCHER_CONF", Path(__file__).parents[3] / "shared/data/launcher/conf")).absolute()
OVERRIDES = ["launcher_scripts_path=/launcher", "stages=[training]", "training=llama/llama2_7b"]
PIPELINE = [*OVERRIDES, "stages=[data_preparation,training,conversion,peft,evaluation]", "peft=llama/squad"]
WORK = {
    "import launcher": (["import", "launcher", "--out", "."], OVERRIDES, "experiment.yaml", 1),
    "launch, a dry run of 5 runs": (["launch"], PIPELINE, "#SBATCH --job-name", 11),
}


def rows(wanted):
    for name in filter(wanted, WORK):
        if not CONF.is_dir():
            print(f"{name}: skipped; set NEMO_LAUNCHER_CONF to NeMo Launcher's conf folder", file=sys.stderr)
            continue
        command, overrides, marker, count = WORK[name]
        with tempfile.TemporaryDirectory() as home:
            we, hydra = side_by_side(
                Command([TRAINSTACK, *command, CONF, *overrides], marker, count),
                Command([sys.executable, PEERS / "hydra_compose.py", CONF, *overrides], "global_batch_size", 1),
                cwd=home,
                env={"HOME": home, "PATH": os.environ["PATH"], "NEMO_LAUNCHER_DEBUG": "1"},
            )
        yield Row(name, we.cpu, "Hydra", hydra.cpu, 0.5)
