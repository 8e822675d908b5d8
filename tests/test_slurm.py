"""Slurm's commands are played by scripts. scripts/check_slurm.py uses a real cluster."""

import os
from dataclasses import replace

import pytest

from lg_cotrain.errors import InputError
from lg_cotrain.experiments.executors import Slurm
from lg_cotrain.experiments.runs import Run

submitit = pytest.importorskip("submitit")
RUNS = [Run("tickets", 4, seed, teacher="oracle") for seed in (0, 1)]
SCRIPTS = {
    "srun": "",
    "sbatch": """grep -q partition=nowhere "$1" && { echo invalid partition >&2; exit 1; }
cat "$1" >> submitted; echo Submitted batch job 7""",
    "scancel": 'echo "$@" >> cancelled',
    "squeue": "echo 7_0 7_1",
}


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Submit runs, and be interrupted while waiting for them."""

    def interrupt(jobs, **_):
        awaited.append([job.job_id for job in jobs])
        raise KeyboardInterrupt

    def submit(executor=Slurm()):  # noqa: B008
        with pytest.raises(KeyboardInterrupt):
            list(executor(RUNS, tmp_path, None))
        return awaited[-1]

    awaited = []
    for name, script in SCRIPTS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\ncd {tmp_path}\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("LG_COTRAIN_CACHE", str(tmp_path))
    monkeypatch.setattr(submitit.helpers, "as_completed", interrupt)
    return submit


def test_a_time_is_given_in_minutes_or_refused(cluster, tmp_path):
    cluster(Slurm({"time": "04:00:00"}))
    assert "--time=240\n" in (tmp_path / "submitted").read_text()
    with pytest.raises(InputError, match="quotes"):
        replace(Slurm(), options={"time": 12 * 3600})


def test_a_wrong_partition_is_a_message(cluster):
    with pytest.raises(InputError, match="invalid partition"):
        cluster(Slurm({"partition": "nowhere"}))


def test_an_interrupt_cancels_the_jobs(cluster, tmp_path):
    assert cluster() == (tmp_path / "cancelled").read_text().split() == ["7_0", "7_1"]


def test_jobs_that_outlive_a_kill_are_not_submitted_again(
    cluster, tmp_path, monkeypatch
):
    with monkeypatch.context() as killed:  # so nothing is tidied away
        killed.setattr("pathlib.Path.unlink", lambda *a, **k: None)
        first = cluster()
    submitted = (tmp_path / "submitted").read_text()
    assert cluster() == first and (tmp_path / "submitted").read_text() == submitted
