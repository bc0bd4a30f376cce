"""The tests' own Slurm: it is real, private, and its wrappers see what goes through them."""

import subprocess

import pytest
from conftest import APPTAINER_PATH


def shell(project, line):
    return subprocess.run(
        ["bash", "-c", line], env=project.env, cwd=project.folder, capture_output=True, text=True
    )


def test_other_tests_reach_no_slurm(project, slurm):
    project.env["PATH"] = slurm.env["PATH"]
    assert "Unable to process configuration" in shell(project, "sinfo").stderr


def test_a_heterogeneous_job_is_logged(on_slurm, slurm):
    slurm.inject("sbatch", "once && exit 7")
    submit = "sbatch -p cm : -p dam --wrap 'srun --het-group=1 bash -c \"note \\$SLURMD_NODENAME\"'"
    assert [shell(on_slurm, submit).returncode for _ in range(2)] == [7, 0]
    slurm.wait_until(lambda: len(slurm.job_log()) == 2)
    assert on_slurm.notes() == ["dam1"]
    assert {(job["Partition"], job["HetJobOffset"]) for job in slurm.job_log()} == {("cm", "0"), ("dam", "1")}
    assert [(call.command, bool(call.job)) for call in slurm.calls()] == [("sbatch", False)] * 2 + [
        ("srun", True)
    ]


def test_nodes_have_their_gpus(slurm):
    assert slurm.call("sinfo", "-h", "-pesb", "-o%G") == "gpu:1\n"


def test_a_lost_node_ends_its_job(on_slurm, slurm):
    slurm.fill("esb")
    slurm.node_down("esb2")
    assert slurm.wait_until(slurm.job_log)[0]["JobState"] == "NODE_FAIL"


def test_the_image_runs_on_a_node(on_slurm, image):
    on_slurm.env["PATH"] += f":{APPTAINER_PATH}"
    assert shell(on_slurm, f"srun apptainer exec {image} cat /inside").stdout == "the image\n"


@pytest.mark.parametrize("launcher", ["srun --mpi=pmix", "salloc -N2"])
def test_the_mpi_scheduler_works_inside_a_job(on_slurm, launcher):
    on_slurm.use_site("mpi", cm={"cores": 1})
    on_slurm.write("flow.yaml", "stages: {a: {run: note $SLURM_JOB_PARTITION}}")
    done = shell(on_slurm, f"{launcher} {on_slurm.program} run flow.yaml")
    assert (done.returncode, on_slurm.notes()) == (0, ["cm"]), done.stderr
