"""Kills engines, workers and tasks at random. `make soak` runs this with many more kills."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from audit import audit, going_on, write_flow

KILLS = int(os.environ.get("MSAFLOW_SOAK_KILLS", 30))
SEED = os.environ.get("MSAFLOW_SOAK_SEED", "0")
MEMBERS = 12
# A scheduler's share of the kills, and the longest time between two, which must often let a worker start.
SCHEDULERS = {"local": (0.6, 0.12), "mpi": (0.25, 0.8), "slurm": (0.15, 1.2)}


def role_of(process, name):
    if name == "bash":
        return "task" if b"MSAFLOW_ATTEMPT=" in Path(f"/proc/{process}/environ").read_bytes() else None
    return "worker" if name == "msaflow-worker" else None


def strike(project, engine, roles, chance):
    """Gives the role of the process that it has killed, if there was one."""
    victims = {"engine": [engine.pid]}
    with contextlib.suppress(OSError):
        for process, name in project.processes().items():
            victims.setdefault(role_of(process, name), []).append(process)
        role = chance.choice([role for role in roles if role in victims])
        os.kill(chance.choice(victims[role]), signal.SIGKILL)
        return role
    return None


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
            if role := strike(project, engine, roles, chance):
                kills[role] += 1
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
        roles = ["engine"] if chance.random() < 0.3 else ["engine", "worker", "task"]
        kills += survive(traced, roles, min(wanted - kills.total(), 20), gap, chance)
        audit(traced, MEMBERS, each_once=roles == ["engine"])
    print(f"{scheduler}, seed {SEED}: killed {dict(kills)}")
