"""Work folders of every version stay usable, and newer ones are refused. See tests/formats/make.py."""

import subprocess

import h5py
import pytest
from conftest import ROOT, Project
from test_catalog import query

ARCHIVES = sorted((ROOT / "tests/formats").glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def stored(traced, request):
    subprocess.run(["tar", "-xf", request.param, "--no-same-owner", "-C", traced.folder], check=True)
    traced.work = traced.folder / "msaflow-work"
    traced.release("last")
    return traced


def test_the_present_version_has_an_archive(tmp_path):
    Project(tmp_path).run("stages: {a: {run: 'true'}}")
    [(version,)] = query(tmp_path / "msaflow-work", "PRAGMA user_version")
    assert f"{version}.tar.xz" in [archive.name for archive in ARCHIVES]


def test_a_stored_catalog_ends_up_with_the_present_tables(stored, tmp_path):
    Project(tmp_path).run("stages: {a: {run: 'true'}}")
    stored.call("verify")
    columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c ORDER BY t.name, c.cid"
    assert query(stored.work, columns) == query(tmp_path / "msaflow-work", columns), (
        "see docs/architecture.md"
    )


def test_stored_keys_and_journals_save_every_task(stored):
    assert [run["state"] for run in stored.json("runs")] == ["interrupted", "done"]
    stored.call("resume")
    assert stored.notes() == []
    assert stored.output("last").read_text() == "17\n17\n"
    assert stored.json("lineage", stored.output("last"))["inputs"][0]["state"] == "unchanged"


def stored_inputs(project):
    return {"model": project.output("fit", "model"), "data": project.output("halves", "test")}


def test_a_stored_model_classifies_a_stored_dataset(stored):
    assert stored.stage("infer", stored_inputs(stored))["metrics"]["accuracy"] == 1


@pytest.mark.parametrize("name", ["model", "data"])
def test_a_newer_model_or_dataset_is_refused(stored, name):
    inputs = stored_inputs(stored)
    inputs[name].chmod(0o644)
    with h5py.File(inputs[name], "r+") as file:
        file.attrs["msaflow_format"] = 99
    assert "newer" in stored.stage("infer", inputs, status=1)


def test_a_newer_journal_is_refused_and_left_alone(stored):
    [journal] = stored.work.glob("runs/2/**/*.journal")
    text = journal.read_text()
    journal.write_text(text.replace("\tversion=", "\tversion=9", 1))
    assert "newer msaflow" in stored.call("resume", status=1).stderr
    journal.write_text(text)
    stored.call("resume")
    assert stored.notes() == []
