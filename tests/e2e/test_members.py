"""Several members in one call of the stage program."""

import json
import subprocess

import h5py
import numpy as np
from conftest import BUILD

STAGE = BUILD / "libexec/msaflow/msaflow-stage"


def launch(folder, arguments, members, **options):
    """Gives each member's folder, and its message, which is empty after a success."""
    folders = [folder / f"member-{i}" for i in range(len(members))]
    command = [STAGE, *arguments]
    for own, values in zip(folders, members, strict=True):
        own.mkdir()
        command += [f"--member={own}", *(f"--with={name}={value}" for name, value in values.items())]
    subprocess.run(command, cwd=folder, check=True, timeout=120, **options)
    lines = [(own / ".msaflow-member").read_text() for own in folders]
    assert all(line.count("\n") == 1 and float(line.split()[0]) >= 0 for line in lines)
    return [(own, line.strip().partition(" ")[2]) for own, line in zip(folders, lines, strict=True)]


def metrics(folder):
    return json.loads((folder / ".msaflow-metrics.json").read_text())


def test_members_keep_their_own_values_outputs_and_failures(tmp_path):
    common = ["generate", "--with=kind=points", "--with=size=50"]
    members = launch(tmp_path, common, [{"size": 70}, {"size": "many"}, {}])
    assert [message[:12] for _, message in members] == ["", "size must be", ""]
    for (folder, _), rows in zip(members[::2], [70, 50], strict=True):
        with h5py.File(folder / "data.h5") as file:
            assert len(file["data"]) == rows


def test_a_shared_failure_reaches_every_member(tmp_path):
    members = launch(tmp_path, ["cluster", "--in=data=absent.npy"], [{"eps": 1}, {"eps": 2}])
    assert all("absent.npy" in message for _, message in members)


def test_an_unwritable_output_fails_its_member_alone(tmp_path):
    np.save(tmp_path / "points.npy", np.zeros((9, 2)))
    (tmp_path / "a/labels.h5").mkdir(parents=True)
    (tmp_path / "b").mkdir()
    command = [STAGE, "cluster", "--in=data=points.npy", "--with=eps=1"]
    subprocess.run([*command, f"--member={tmp_path}/a", f"--member={tmp_path}/b"], cwd=tmp_path, check=True)
    assert "labels.h5" in (tmp_path / "a/.msaflow-member").read_text()
    assert metrics(tmp_path / "b")["core"] == 9
    lost = subprocess.run([*command, f"--member={tmp_path}/absent"], cwd=tmp_path, check=False)
    assert lost.returncode == 1
