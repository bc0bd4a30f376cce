"""Tasks' energy, from mock counters that the tasks themselves advance: see tests/faults/counters.c."""

import json
import os

import numpy as np
import pytest
from conftest import wait_until
from faults import shim

PACKAGE, MEMORY = "powercap/intel-rapl:0", "powercap/intel-rapl:0:1"
RANGE = 262_000_000_000
# What the workers may use of this machine.
PORTION = len(os.sched_getaffinity(0)) / os.cpu_count()


@pytest.fixture
def metered(traced):
    """Commands may call `count FILE NUMBER` to set a counter. None exists yet."""
    traced.env |= {
        "LD_PRELOAD": shim("counters", "-Wl,-soname,libnvidia-ml.so.1"),
        "COUNTERS": str(traced.trace),
    }
    traced.env.pop("CUDA_VISIBLE_DEVICES", None)
    with (traced.trace / "functions").open("a") as file:
        file.write('count() { echo $2 > "$TRACE/new$$"; mv "$TRACE/new$$" "$TRACE/$1"; }\n')
    traced.use_site("local", cm={"cores": 4, "gpus": 2})
    return traced


def put(project, name, text):
    project.write(project.trace / "new", f"{text}\n")
    (project.trace / name).parent.mkdir(parents=True, exist_ok=True)
    (project.trace / "new").rename(project.trace / name)


def add_zone(project, folder, name, reading=0, limit=RANGE):
    for file, text in [("name", name), ("energy_uj", reading), ("max_energy_range_uj", limit)]:
        put(project, f"{folder}/{file}", text)


def energy_of(project, command, **more):
    project.run(json.dumps({"stages": {"a": {"run": command} | more}}))
    return project.results("a")[0].get("energy")


def measured(joules, *sources):
    return {"joules": pytest.approx(joules, rel=2e-3), "basis": "measured", "sources": list(sources)}


def test_packages_and_memory_count_once_and_may_wrap(metered):
    zones = {PACKAGE: "package-0", f"{PACKAGE}:0": "core", MEMORY: "dram"}
    zones |= {"powercap/intel-rapl:1": "psys", "powercap/intel-rapl:2": "package-1"}
    for folder, name in zones.items():
        add_zone(metered, folder, name, RANGE - 100_000_000)
    command = "; ".join(f"count {folder}/energy_uj 400000000" for folder in zones)
    assert energy_of(metered, command) == measured(1500 * PORTION, "rapl")
    assert "J measured" in metered.call("results", "a").stdout


def test_a_counter_may_wrap_many_times_under_one_task(metered):
    add_zone(metered, PACKAGE, "package-0", limit=100_000_000)
    command = f"""
        for step in 1 2 3 4 5; do
            count {PACKAGE}/energy_uj $((step * 70 % 100 * 1000000))
            seen=$(wc -l < $TRACE/calls)
            for try in {{1..2000}}; do (( $(wc -l < $TRACE/calls) > seen + 1 )) && break; sleep 0.01; done
        done"""
    assert energy_of(metered, command) == measured(350 * PORTION, "rapl")


def test_tasks_share_a_nodes_energy_by_their_cores(metered):
    add_zone(metered, PACKAGE, "package-0")
    metered.write(
        "flow.yaml",
        """
        stages:
          wide: {run: hold wide, resources: {cores: 3}}
          narrow: {run: hold narrow}
          next: {run: note next, after: [wide]}
        """,
    )
    run = metered.start("run", "flow.yaml")
    metered.wait_for("wide", "narrow")
    put(metered, f"{PACKAGE}/energy_uj", 400_000_000)
    metered.release("wide")
    metered.wait_for("next")
    wait_until(lambda: metered.results("next")[0]["state"] == "done")
    put(metered, f"{PACKAGE}/energy_uj", 450_000_000)
    metered.release("narrow")
    run.communicate()
    assert metered.results("wide")[0]["energy"] == measured(300 * PORTION, "rapl")
    assert metered.results("narrow")[0]["energy"] == measured(150 * PORTION, "rapl")
    assert metered.json("status")["energy"] == measured(450 * PORTION, "rapl") | {"complete": False}


def test_modules_on_one_host_share_its_energy(metered):
    add_zone(metered, PACKAGE, "package-0")
    metered.use_site("local", cm={"cores": 1}, dam={"cores": 3})
    command = f"count {PACKAGE}/energy_uj 400000000"
    assert energy_of(metered, command, module="dam") == measured(300 * PORTION, "rapl")


@pytest.mark.parametrize("names", [None, "3,2", "GPU-b,GPU-a"])
def test_a_task_is_charged_for_its_own_gpus(metered, names):
    own, other = (names or "0,1").split(",")
    metered.env |= {"CUDA_VISIBLE_DEVICES": names} if names else {}
    put(metered, f"gpus/{own}", 1000)
    put(metered, f"gpus/{other}", 1000)
    command = f"count gpus/{other} 900000; count gpus/$CUDA_VISIBLE_DEVICES 251000"
    assert energy_of(metered, command, resources={"gpus": 1}) == measured(250, "nvml")
    assert "Energy: 250 J measured (GPUs only)" in metered.call("status").stdout


def test_processors_and_gpus_add_up_also_for_ranks(metered):
    add_zone(metered, PACKAGE, "package-0")
    put(metered, "gpus/0", 0)
    put(metered, "gpus/1", 0)
    command = f"count gpus/$RANK 100000; count {PACKAGE}/energy_uj 50000000"
    found = energy_of(metered, command, resources={"ranks": 2, "gpus": 2})
    assert found == measured(200 + 50 * PORTION, "rapl", "nvml")


def assert_estimated(project, watts):
    row = project.results("a")[0]
    joules = pytest.approx(watts * row["seconds"], abs=watts * 1e-4)
    assert row["energy"] == {"joules": joules, "basis": "estimated", "sources": ["watts"]}


@pytest.mark.parametrize(("resources", "watts"), [({}, 100), ({"cores": 3}, 300), ({"gpus": 1}, 200)])
def test_without_counters_it_is_estimated_from_the_share_of_the_node(metered, resources, watts):
    metered.use_site("local", cm={"cores": 4, "gpus": 2, "watts": 400})
    energy_of(metered, "sleep 0.02", resources=resources)
    assert_estimated(metered, watts)


@pytest.mark.parametrize("command", ["true", f"count {PACKAGE}/energy_uj garbled"])
def test_a_counter_that_stands_still_or_fails_measures_nothing(metered, command):
    add_zone(metered, PACKAGE, "package-0", 5)
    metered.use_site("local", cm={"cores": 4, "watts": 400})
    energy_of(metered, command)
    assert_estimated(metered, 100)


def test_one_nodes_counters_do_not_pass_for_several_nodes(metered):
    add_zone(metered, PACKAGE, "package-0")
    metered.use_site("local", cm={"nodes": 2, "cores": 2, "watts": 400})
    energy_of(metered, f"count {PACKAGE}/energy_uj 400000000", resources={"nodes": 2})
    assert_estimated(metered, 400)


def test_with_neither_it_is_absent_and_no_task_looks_for_counters(metered):
    metered.run("stages: {a: {run: 'true', sweep: {n: {from: 1, to: 20, step: 1}}, resources: {gpus: 1}}}")
    assert not any("energy" in row for row in metered.results("a")) and "energy" not in metered.json("status")
    assert "energy" not in (metered.call("results", "a").stdout + metered.call("status").stdout).lower()
    assert sorted((metered.trace / "calls").read_text().split()) == ["gpus", f"{PACKAGE}/name"]


def test_a_runs_total_has_failed_attempts_and_nothing_reused(metered):
    add_zone(metered, PACKAGE, "package-0")
    command = f"count {PACKAGE}/energy_uj ${{MSAFLOW_ATTEMPT}}00000000; (( MSAFLOW_ATTEMPT == 2 ))"
    assert energy_of(metered, command, retries=1) == measured(100 * PORTION, "rapl")
    status = metered.json("status")
    assert (
        status["energy"]
        == status["stages"][0]["energy"]
        == measured(200 * PORTION, "rapl") | {"complete": True}
    )
    assert energy_of(metered, command, retries=1) == measured(100 * PORTION, "rapl")
    assert "energy" not in metered.json("status")


def test_members_of_one_process_share_its_energy_as_they_do_its_time(metered):
    metered.use_site("local", cm={"cores": 1, "watts": 1000})
    np.save(metered.folder / "p.npy", np.random.default_rng(1).normal(size=(20000, 2)))
    metered.run(
        "stages: {a: {uses: cluster, in: {data: p.npy}, with: {eps: 0.1}, sweep: {min_points: [3, 4, 5]}}}"
    )
    rows = metered.results("a")
    for row in rows:
        assert row["energy"]["joules"] == pytest.approx(1000 * row["seconds"], abs=0.1)
    total = metered.json("status")["stages"][0]["energy"]["joules"]
    assert total == pytest.approx(sum(row["energy"]["joules"] for row in rows), abs=0.01)
