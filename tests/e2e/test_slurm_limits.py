"""Tasks that run out of a job's time or memory."""

import pytest
from conftest import wait_until


def test_a_task_that_outlasts_the_longest_job_goes_on_from_its_checkpoint(on_slurm, slurm):
    on_slurm.use_site("slurm", cm={"nodes": 1, "time": "3s"})
    on_slurm.write(
        "long.sh",
        """
        trap 'echo >> "$MSAFLOW_CHECKPOINT/steps"; exit 1' TERM
        note "$SLURM_JOB_ID"
        [ "$(cat "$MSAFLOW_CHECKPOINT"/* | wc -l)" = 3 ] || { sleep 100 & wait; }
        """,
    )
    on_slurm.run("stages: {a: {run: exec bash long.sh}}")
    assert len(set(on_slurm.notes())) == len(on_slurm.notes()) == 4


def test_a_hung_task_gets_one_longer_job_and_no_more(on_slurm):
    on_slurm.use_site("slurm", cm={"nodes": 1, "time": "2s"}, dam={"nodes": 1, "time": "5s"})
    flow = "stages: {a: {run: 'echo same > $MSAFLOW_CHECKPOINT/state; note $MSAFLOW_MODULE; sleep 100'}}"
    assert "its job's time ran out" in on_slurm.run(flow, status=1).stderr
    assert on_slurm.notes() == ["cm", "cm", "dam"]


@pytest.mark.parametrize(
    ("state", "module"), [("OUT_OF_MEMORY", "dam"), ("TIMEOUT", "cm"), ("NODE_FAIL", "cm")]
)
def test_only_what_slurm_says_ran_out_is_raised(on_slurm, slurm, state, module):
    on_slurm.use_site(
        "slurm",
        cm={"nodes": 1, "cores": 1, "memory": "1G", "time": "10m"},
        dam={"nodes": 1, "cores": 1, "memory": "8G", "time": "10m"},
    )
    on_slurm.write("flow.yaml", "stages: {a: {run: 'hold try$MSAFLOW_ATTEMPT'}}")
    engine = on_slurm.start("run", "flow.yaml")
    on_slurm.wait_for("try1")
    on_slurm.release("try2")
    job = wait_until(lambda: "".join(job["id"] or "" for job in on_slurm.json("status")["jobs"]))
    slurm.inject("squeue", f'real "$@" | sed "s/|{job}|[A-Z]*|/|{job}|{state}|/"; exit')
    assert engine.communicate(timeout=120) and engine.returncode == 0
    assert on_slurm.results("a")[0]["module"] == module
