"""Work folders on shared file systems: without locks, with late files, and among other users."""

import os
import stat
import subprocess
import time

import pytest
from conftest import wait_until
from faults import faults_for, faulty, mounted_as
from test_resume import CHAIN, ONCE, finish, kill, start_chain, start_resuming


@pytest.fixture(params=["missing", "unseen", "localflock"])
def unlocked(traced, request):
    """A project whose locks fail, do nothing, or are said to stay on their host."""
    if request.param == "localflock":
        traced.env |= faults_for(traced, mounts=mounted_as(traced, "lustre", "rw,localflock"))
    else:
        traced.env |= faults_for(traced, locks=request.param)
    traced.use_site("local", cm={"cores": 2})
    return traced


def age_claims(project):
    claims = list(project.folder.rglob("*.owner"))
    assert claims
    for claim in claims:
        os.utime(claim, (time.time() - 200,) * 2, follow_symlinks=False)
    return claims


def test_without_locks_one_engine_runs_and_others_can_watch(unlocked):
    engine = start_chain(unlocked)
    for command in (["run", "flow.yaml"], ["resume"]):
        message = unlocked.call(*command, status=1).stderr
        assert "one msaflow at a time" in message and f"process {engine.pid} on" in message
    assert unlocked.json("status")["state"] == "running"
    unlocked.call("plan", "flow.yaml")
    unlocked.release("a", "b")
    finish(engine)
    assert unlocked.executed() == []
    assert [run["id"] for run in unlocked.json("runs")] == ["2", "1"]
    wait_until(lambda: not list(unlocked.folder.rglob("*.owner")))


def test_without_locks_a_killed_engines_work_is_adopted(unlocked):
    kill(start_chain(unlocked))
    assert unlocked.json("status")["state"] == "interrupted"
    engine = start_resuming(unlocked)
    unlocked.release("a", "b")
    finish(engine)
    assert unlocked.notes() == ONCE


def test_without_locks_a_run_on_another_host_counts_until_it_falls_silent(unlocked):
    with faulty(unlocked, host="login2"):
        engine = start_chain(unlocked)
    assert f"process {engine.pid} on login2" in unlocked.call("resume", status=1).stderr
    kill(engine)
    unlocked.release("a", "b")
    wait_until(lambda: not unlocked.processes())
    for claim in unlocked.folder.glob("*/catalog.db.owner"):
        os.utime(claim, (0, 0), follow_symlinks=False)
    assert "on login2" in unlocked.call("resume", status=1).stderr
    age_claims(unlocked)
    unlocked.call("resume")
    assert unlocked.notes() == ONCE


def test_without_locks_a_live_engine_keeps_telling_other_hosts_so(traced):
    traced.env |= faults_for(traced, locks="missing")
    traced.write("flow.yaml", "stages: {a: {run: hold a}}")
    engine = traced.start("run", "flow.yaml")
    traced.wait_for("a")
    claims = [claim for claim in age_claims(traced) if "catalog" not in claim.name]
    wait_until(lambda: all(claim.lstat().st_mtime > time.time() - 100 for claim in claims))
    with faulty(traced, host="login2"):
        assert f"process {engine.pid}" in traced.call("resume", status=1).stderr
    traced.release("a")
    finish(engine)


def test_without_locks_an_engine_that_was_taken_over_writes_no_more(traced):
    traced.env |= faults_for(traced, locks="missing")
    traced.write("flow.yaml", "stages: {a: {run: hold a}}")
    engine = traced.start("run", "flow.yaml")
    traced.wait_for("a")
    claim = traced.folder / "msaflow-work/writer.owner"
    claim.unlink()
    claim.symlink_to("1 1 other login2")
    traced.release("a")
    assert "has taken over" in finish(engine, 1)
    assert traced.json("status")["state"] == "interrupted"


def test_with_locks_a_live_run_is_refused_from_another_host_and_a_dead_one_taken_at_once(traced):
    traced.use_site("local", cm={"cores": 2})
    with faulty(traced, host="login2"):
        engine = start_chain(traced)
    assert "on login2" in traced.call("resume", status=1).stderr
    kill(engine)
    traced.release("a", "b")
    traced.call("resume")
    assert traced.notes() == ONCE


@pytest.mark.parametrize("program", ["engine", "nodes"])
def test_outputs_that_appear_late_on_other_hosts_are_waited_for(traced, program):
    traced.use_site("local", cm={"cores": 2}, dam={"cores": 2})
    traced.release("a", "b")
    flow = CHAIN.replace("cp $i o", "cat $i > o")
    for stage, module in (("first", "cm"), ("middle", "dam"), ("last", "cm")):
        flow = flow.replace(f"{stage}: {{", f"{stage}: {{module: {module}, ")
    with faulty(traced, late=program, lag=0.2, mounts=mounted_as(traced, "nfs4", "rw")):
        assert traced.executed(flow) == ONCE
    assert traced.output("last").read_text() == "1\n1\n"


def test_an_output_that_never_appears_is_not_waited_for_for_ever(traced):
    with faulty(traced, late="all", lag=1e6, hurry=1, mounts=mounted_as(traced, "nfs", "rw")):
        assert "middle" in traced.run(CHAIN.replace("hold", "note"), status=1).stderr
    traced.call("resume")
    assert traced.output("last").read_text() == "1\n1\n"


@pytest.mark.parametrize("mask", [0o077, 0o002])
def test_the_work_folder_follows_the_umask(modular, mask):
    modular.write("points.csv", "x,y\n0,0\n0,1\n")
    modular.release("a", "b")
    before = os.umask(mask)
    try:
        modular.run(CHAIN + "  c: {uses: cluster, in: {data: points.csv}, with: {eps: 1, min_points: 2}}")
    finally:
        os.umask(before)
    work = modular.folder / "msaflow-work"
    for path in [work, *work.rglob("*")]:
        allowed = {0o777} if path.is_dir() else {0o666, 0o444}
        assert stat.S_IMODE(path.stat().st_mode) in {mode & ~mask for mode in allowed}, path


@pytest.mark.parametrize("scheduler", ["local", "mpi", "slurm"])
def test_the_environment_reaches_tasks_and_is_at_no_time_stored(traced, request, scheduler):
    if scheduler == "slurm":
        request.getfixturevalue("on_slurm")
    else:
        traced.use_site(scheduler, cm={"cores": 2})
    traced.env["SECRET_TOKEN"] = "never-to-be-stored"
    traced.write("flow.yaml", "stages: {a: {run: 'hold $SECRET_TOKEN', resources: {ranks: 2}}}")

    def leaks():
        search = ["grep", "-rl", "never-to-be-stored", traced.folder / "msaflow-work"]
        return subprocess.run(search, capture_output=True, text=True).stdout

    engine = traced.start("run", "flow.yaml")
    traced.wait_for("never-to-be-stored")
    meanwhile = leaks()
    traced.release("never-to-be-stored")
    finish(engine)
    assert meanwhile + leaks() == ""


def test_without_locks_readers_and_kills_leave_the_catalog_sound(traced):
    traced.env |= faults_for(traced, locks="missing")
    traced.write("flow.yaml", "stages: {a: {run: note $n, sweep: {n: {from: 1, to: 300, step: 1}}}}")
    for command, count in ((["run", "flow.yaml"], 50), (["resume"], 150)):
        engine = traced.start(*command)
        while len(traced.notes()) < count:
            for reader in [traced.start("runs") for _ in range(3)]:
                finish(reader)
        kill(engine)
    traced.call("resume")
    traced.call("verify")
    assert sorted(map(int, traced.notes())) == list(range(1, 301))
