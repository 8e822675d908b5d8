"""Check that a small grid on Slurm, with one job pre-empted, matches a local run.

scripts/slurm_node.sh start /tmp/node
SLURM_CONF=/tmp/node/slurm.conf python scripts/check_slurm.py
scripts/slurm_node.sh stop /tmp/node
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # sums must be in one order, here and in the jobs

from lg_cotrain.experiments.executors import Slurm
from lg_cotrain.experiments.grid import distinct, run_grid
from lg_cotrain.experiments.scales import get_scale
from lg_cotrain.experiments.store import read_records


def check(folder: Path) -> bool:
    os.environ["LG_COTRAIN_CACHE"] = str(folder / "cache")
    smoke = get_scale("smoke")
    names = "lg_cotrain", "dynamatch", "distil"
    victim, *others = (smoke.run("tickets", 8, 0, smoke.method(name)) for name in names)
    slow = replace(victim.method.co_training, epochs=600, patience=None)
    victim = replace(
        victim, method=replace(victim.method, co_training=slow), details=True
    )
    runs = distinct([victim, *others])
    failures = run_grid(runs, folder / "local", progress=False)

    with ThreadPoolExecutor(1) as background:
        cluster = Slurm({"time": 30})
        grid = background.submit(
            run_grid, runs, folder / "slurm", None, cluster, progress=False
        )
        while not any(folder.glob("cache/checkpoints/*lg_cotrain*/*/stage1.pt")):
            if grid.done():
                sys.exit(
                    f"The job ended before it could be pre-empted: {grid.result()}"
                )
            time.sleep(0.1)
        (log,) = folder.glob(f"cache/slurm/*_{runs.index(victim)}_0_log.out")
        job = log.name.removesuffix("_0_log.out")
        # This is the warning that Slurm sends before it takes a node away.
        subprocess.run(["scancel", "--signal=USR2", job], check=True)
        print(f"Pre-empted job {job} in its second phase.")
        failures |= grid.result()
    if failures:
        sys.exit("\n".join(failures.values()))

    verdicts = []
    for run in runs:
        local, remote = (
            dict(read_records(folder / place)[run.name]) for place in ("local", "slurm")
        )
        resumed = remote.pop("cost")["resumed"]
        del local["cost"]
        print(f"{run.name}: same record {local == remote}, resumed {resumed}")
        verdicts.append(local == remote and resumed == (run == victim))
    return all(verdicts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as name:  # the nodes must see it too
        sys.exit(0 if check(Path(name).resolve()) else 1)
