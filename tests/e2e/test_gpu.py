"""The device paths without a GPU: the suite on the other back ends, and the way back to the CPU."""

import subprocess

import pytest
from conftest import BUILD
from test_members import STAGE


@pytest.mark.parametrize("device", ["cpu", "checking"])
def test_the_device_suite(device):
    outcome = subprocess.run([BUILD / "tests/gpu-test", device], capture_output=True, text=True, timeout=300)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    assert "ok sorts_stably" in outcome.stdout


def test_hidden_gpus_are_reported_with_a_reason():
    listing = subprocess.check_output([STAGE, "--devices"], env={"CUDA_VISIBLE_DEVICES": ""}, text=True)
    assert listing.startswith("no usable GPU: ") and listing.count("\n") == 1
    built = (STAGE.parent / "msaflow-cuda.so").exists()
    assert ("CUDA cannot start" if built else "built without CUDA") in listing
