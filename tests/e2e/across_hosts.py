"""The mpi scheduler on two other hosts. `make test-hosts` runs this inside tests/tools/hosts-testbed.sh."""

import json
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from conftest import ROOT, wait_until

if "MSAFLOW_TEST_HOSTS" not in os.environ:
    pytest.exit("these tests run only through `make test-hosts`")

REPEATS = int(os.environ.get("REPEATS") or 3)


@pytest.fixture
def hosts(traced):
    traced.use_site(
        "mpi",
        cm={"hosts": ["alpha", "beta"], "cores": 1, "memory": "1G"},
        esb={"hosts": ["alpha"], "cores": 2, "memory": "512M", "gpus": 1},
        dam={"hosts": ["beta"], "cores": 2, "memory": "8G"},
    )
    yield traced
    wait_until(lambda: not launchers())


def launchers():
    """Open MPI's daemons and our relays on all hosts, which get none of the project's environment."""
    names = subprocess.check_output(["ps", "-eo", "comm="], text=True).split()
    return Counter(name for name in names if name in ("orted", "msaflow-mpi", "msaflow-worker"))


def crash(host):
    """Kills what runs on one of the testbed's hosts, but for its first process."""
    first = Path(os.environ["MSAFLOW_TEST_HOSTS"], f"{host}.pid").read_text().strip()
    listed = subprocess.check_output(["pgrep", "--ns", first, "--nslist", "net"], text=True).split()
    subprocess.run(["kill", "-KILL", *set(listed) - {first}], capture_output=True)


def test_tasks_run_on_their_modules_hosts_with_the_callers_environment(hosts):
    hosts.env["GREETING"] = "two words"
    flow = """
        stages:
          a: {run: 'note $MSAFLOW_MODULE $(hostname) $GREETING', module: esb, cache: false}
          b: {run: 'note $MSAFLOW_MODULE $(hostname) $GREETING', module: dam, cache: false}
    """
    for _ in range(REPEATS):
        assert hosts.executed(flow) == ["dam beta two words", "esb alpha two words"]


def test_a_module_uses_all_its_hosts_with_one_daemon_on_each(hosts):
    hosts.write("flow.yaml", "stages: {a: {run: 'hold $(hostname)', module: cm, sweep: {i: [1, 2]}}}")
    engine = hosts.start("run", "flow.yaml")
    hosts.wait_for("alpha", "beta")
    daemons = launchers()["orted"]
    hosts.release("alpha", "beta")
    assert (engine.wait(), daemons) == (0, 3)


def test_the_demo(hosts):
    hosts.call("run", ROOT / "examples/demo/workflow.yaml")
    assert hosts.results("classify")[0]["metrics"]["accuracy"] > 0.8


def test_an_unknown_host_is_named(hosts):
    hosts.use_site("mpi", cm={"hosts": ["alpha", "gamma"], "cores": 1})
    assert "Could not resolve hostname gamma" in hosts.run("stages: {a: {run: 'true'}}", status=1).stderr


def test_a_host_without_the_work_folder_is_named(hosts):
    flow = "stages: {a: {run: 'true', module: dam}}"
    subprocess.run(["ssh", "beta", f"mount -t tmpfs none {hosts.folder}"], check=True)
    assert "the host beta cannot write" in hosts.run(flow, status=1).stderr


def test_a_killed_engines_tasks_finish_and_are_adopted(hosts):
    hosts.write("flow.yaml", "stages: {a: {run: 'hold $i', module: cm, sweep: {i: [x, y]}}}")
    engine = hosts.start("run", "flow.yaml")
    hosts.wait_for("x", "y")
    engine.send_signal(signal.SIGKILL)
    engine.wait()
    wait_until(lambda: not launchers()["orted"])
    hosts.release("x")
    resumed = hosts.start("resume")
    wait_until(lambda: hosts.json("status")["state"] == "running")
    hosts.release("y")
    assert resumed.wait() == 0
    assert hosts.notes() == ["x", "y"]


def test_the_tasks_of_a_lost_host_run_on_the_other(hosts):
    flow = "stages: {a: {run: 'hold $(hostname); note $i', module: cm, sweep: {i: [x, y]}}}"
    hosts.write("flow.yaml", flow)
    engine = hosts.start("run", "flow.yaml")
    hosts.wait_for("alpha", "beta")
    crash("beta")
    hosts.release("alpha")
    assert engine.wait() == 0, engine.stderr.read()
    assert hosts.notes() == ["alpha", "alpha", "beta", "x", "y"]


def test_parts_share_one_world_across_hosts(hosts, allreduce):
    hosts.env["GREETING"] = "two words"
    run = f'sum=$({allreduce} $i); note $i $(hostname) $MASTER_ADDR $sum "$GREETING"'
    parts = [{"module": "esb", "ranks": 2, "run": run}, {"module": "dam", "run": run}]
    stage = {"parts": parts, "sweep": {"i": {"from": 1, "to": REPEATS, "step": 1}}}
    assert hosts.executed(json.dumps({"stages": {"a": stage}})) == sorted(
        f"{i} {host} alpha {rank}/3={3 * i} two words"
        for i in range(1, REPEATS + 1)
        for rank, host in enumerate(["alpha", "alpha", "beta"])
    )


def test_the_doctor_finds_nothing(hosts):
    checks = {check["name"]: check["state"] for check in hosts.json("doctor")["checks"]}
    assert checks["a task on dam"] == checks["two MPI ranks on cm"] == "ok"
