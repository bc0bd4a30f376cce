"""Users' programs on several ranks, and coupled parts, under every scheduler."""

import os
import sys

import pytest
from conftest import wait_until

# `make test REPEATS=100` looks for rare hangs.
REPEATS = int(os.environ.get("REPEATS") or 3)
RENDEZVOUS = """
    import os, socket, time
    address, size = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])), int(os.environ["WORLD_SIZE"])
    if os.environ["RANK"] == "0":
        with socket.create_server(address) as server:
            print("met", *sorted(server.accept()[0].recv(9).decode() for _ in range(size - 1)))
    else:
        while (client := socket.socket()).connect_ex(address):
            time.sleep(0.02)
        client.sendall(os.environ["RANK"].encode())
"""


@pytest.fixture(params=["local", "mpi", "slurm"])
def site(traced, request, allreduce):
    traced.env["ALLREDUCE"] = str(allreduce)
    if request.param == "slurm":
        return request.getfixturevalue("on_slurm")
    traced.use_site(
        request.param,
        cm={"nodes": 2, "cores": 4, "memory": "7G"},
        esb={"nodes": 2, "cores": 2, "memory": "3G", "gpus": 1},
    )
    return traced


def test_parts_on_two_modules_share_one_world_again_and_again(site):
    # Each member takes all of esb's GPUs, so they run in a row.
    flow = """
        stages:
          a:
            sweep: {i: {from: 1, to: %d, step: 1}}
            parts:
              - {module: cm, ranks: 1, run: 'sum=$($ALLREDUCE $i); note $i $MSAFLOW_MODULE $sum'}
              - {module: esb, nodes: 2, gpus: 1, run: 'sum=$($ALLREDUCE 1000); note $i $MSAFLOW_MODULE $sum'}
        """
    ranks = list(enumerate(["cm", "esb", "esb"]))
    expected = [f"{i} {module} {rank}/3={2000 + i}" for i in range(1, REPEATS + 1) for rank, module in ranks]
    assert site.executed(flow % REPEATS) == sorted(expected)
    assert {(row["ranks"], row["attempts"]) for row in site.results("a")} == {(3, 1)}


def test_ranks_get_pytorchs_variables_and_can_meet_there(site):
    site.write("meet.py", RENDEZVOUS)
    site.env["PYTHON"] = sys.executable
    flow = """
        stages:
          a:
            module: cm
            resources: {nodes: 2, ranks: 4, cores: 2}
            out: {o: o}
            run: |
              note $RANK $LOCAL_RANK $WORLD_SIZE $OMP_NUM_THREADS
              $PYTHON meet.py >> o
              if [ $RANK = 0 ]; then echo '{"size": '$WORLD_SIZE'}' > "$MSAFLOW_METRICS"; fi
        """
    assert site.executed(flow) == ["0 0 4 2", "1 1 4 2", "2 0 4 2", "3 1 4 2"]
    assert site.output("a").read_text() == "met 1 2 3\n"
    assert site.results("a")[0]["metrics"] == {"size": 4}


def test_a_failing_rank_ends_the_others_and_gives_its_status(site):
    flow = """
        stages:
          a:
            module: cm
            resources: {ranks: 3}
            run: if [ $RANK = 2 ]; then echo no such mesh >&2; exit 42; fi; hold never
        """
    complaint = site.run(flow, status=1).stderr
    assert "42" in complaint
    assert "no such mesh" in complaint
    wait_until(lambda: not site.processes())


def test_values_reach_every_rank_as_text(site):
    value = """a  b;'c" $(d) `e` * : ,%j\\"""
    flow = """
        params: {text: none}
        stages:
          a:
            with: {text: $params.text}
            parts: [{module: cm, run: 'note "$text"'}, {module: esb, run: 'note "$text"'}]
        """
    assert site.executed(flow, "--set", f"text={value}") == [value, value]


def test_a_time_limit_ends_every_rank(site):
    flow = "stages: {a: {module: cm, resources: {nodes: 2, time: 1s}, run: hold never}}"
    assert "time" in site.run(flow, status=1).stderr
    wait_until(lambda: not site.processes())


def test_ranks_that_outlive_their_engine_are_adopted(site):
    parts = "[{module: esb, gpus: 1, run: 'hold gpu$CUDA_VISIBLE_DEVICES'}, {module: cm, run: hold cm}]"
    site.write("flow.yaml", f"stages: {{a: {{parts: {parts}}}}}")
    engine = site.start("run", "flow.yaml")
    site.wait_for("gpu0", "cm")
    engine.kill()
    engine.wait()
    engine = site.start("resume")
    assert any("a: running" in line for line in engine.stderr)
    site.release("gpu0", "cm")
    assert (engine.wait(), site.notes()) == (0, ["cm", "gpu0"])
