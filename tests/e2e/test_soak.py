"""Kills engines, workers and tasks at random. `make soak` runs this with many more kills."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from audit import audit, going_on, write_flow

KILLS = int(os.environ.get("MSAFLOW_SOAK_KILLS", 30))
SEED = os.environ.get("MSAFLOW_SOAK_SEED", "0")
MEMBERS = 12
# A scheduler's share of the kills, and the longest pause before one.
SCHEDULERS = {"local": (0.6, 0.12), "mpi": (0.25, 0.4), "slurm": (0.15, 0.6)}


def role_of(process, name):
    if name == "bash":
        return "task" if b"MSAFLOW_ATTEMPT=" in Path(f"/proc/{process}/environ").read_bytes() else None
    return "worker" if name == "msaflow-worker" else None


def strike(project, engine, role, chance):
    """Waits until there is a process with that role, and kills it. False if the engine ends first."""
    # Half of the engines get as far as a task, however slow the machine is.
    awaited = "task" if role == "engine" and chance.random() < 0.5 else role
    while engine.poll() is None:
        with contextlib.suppress(OSError):
            victims = {"engine": [engine.pid]}
            for process, name in project.processes().items():
                victims.setdefault(role_of(process, name), []).append(process)
            if awaited in victims:
                os.kill(chance.choice(victims[role]), signal.SIGKILL)
                return True
        time.sleep(0.01)
    return False


def survive(project, roles, allowed, gap, chance):
    """Takes a run to its end, through at most so many kills."""
    kills = Counter()
    while True:
        harmless = kills.total() == allowed
        engine = project.start(*going_on(project))
        while kills.total() < allowed:
            with contextlib.suppress(subprocess.TimeoutExpired):
                engine.wait(chance.uniform(0, gap))
                break
            role = chance.choice(roles)
            kills[role] += strike(project, engine, role, chance)
            if role == "engine":
                break
        errors = engine.communicate(timeout=200)[1]
        print(errors, file=sys.stderr)
        if engine.returncode == 0:
            return kills
        assert not harmless and engine.returncode in (1, -signal.SIGKILL)


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_random_kills_lose_nothing_and_repeat_no_finished_task(traced, request, scheduler):
    if scheduler == "slurm":
        request.getfixturevalue("on_slurm")
    else:
        traced.use_site(scheduler, cm={"cores": 2, "memory": "1G"}, dam={"cores": 2, "memory": "2G"})
    share, gap = SCHEDULERS[scheduler]
    chance, wanted, kills = random.Random(SEED + scheduler), round(KILLS * share), Counter()
    while kills.total() < wanted:
        shutil.rmtree(traced.folder / "msaflow-work", ignore_errors=True)
        (traced.trace / "notes").write_text("")
        write_flow(traced, MEMBERS, pause=f"sleep {chance.choice([0.01, gap / 4])}")
        roles = ["engine"] if chance.random() < 0.2 else ["engine", "worker", "task"]
        kills += survive(traced, roles, min(wanted - kills.total(), 20), gap, chance)
        audit(traced, MEMBERS, each_once=roles == ["engine"])
    print(f"{scheduler}, seed {SEED}: killed {dict(kills)}")
