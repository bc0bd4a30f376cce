"""What is stored in a work folder, and what happens when that is damaged or from another version."""

import sqlite3
from contextlib import closing

FLOW = """
stages:
  copy:
    run: bash tool.sh "$source" > "$copy"
    in: {source: source.txt}
    with: {title: A title}
    sweep: {n: [1]}
    out: {copy: copy.txt}
"""


def run_flow(project):
    project.write("source.txt", "text\n")
    project.write("tool.sh", 'cat "$1"\n')
    project.run(FLOW)
    return project.folder / "msaflow-work"


def query(work, sql):
    with closing(sqlite3.connect(work / "catalog.db")) as catalog, catalog:
        return catalog.execute(sql).fetchall()


def test_keys_stay_as_they_are(project):
    """A change to this key would rerun all the work that users have stored."""
    assert query(run_flow(project), "SELECT key FROM attempt") == [("b4f7e7052d1d761c792b2e48fb022101",)]


def test_an_artifact_leads_to_what_made_it(project):
    work = run_flow(project)
    made = query(work, "SELECT role > 0, name, path, size FROM artifact ORDER BY position")
    assert made == [
        (0, "tool.sh", str(project.folder / "tool.sh"), 9),
        (0, "source", str(project.folder / "source.txt"), 5),
        (1, "copy", "copy.txt", 5),
    ]
    assert query(work, "SELECT workflow FROM leg") == [(FLOW.lstrip("\n"),)]


def test_a_newer_catalog_is_refused_and_left_alone(project):
    work = run_flow(project)
    query(work, "PRAGMA user_version = 99")
    before = (work / "catalog.db").read_bytes()
    assert "newer msaflow" in project.run(status=1).stderr
    assert (work / "catalog.db").read_bytes() == before


def test_a_damaged_or_lost_catalog_costs_no_stored_file(project):
    work = run_flow(project)
    [output] = work.glob("runs/1/copy/*/copy.txt")
    (work / "catalog.db").write_text("not a database, though long enough to have a header" * 20)
    assert "catalog.db: file is not a database" in project.run(status=1).stderr
    (work / "catalog.db").unlink()
    project.run()
    assert project.json("status")["id"] == "2"
    assert output.read_text() == "text\n"


def test_a_users_own_files_among_the_results_are_kept(project):
    folder = run_flow(project) / "results/flow/copy"
    (folder / "copy/notes.txt").write_text("mine")
    project.run(FLOW.replace("[1]", "[2]"))
    assert sorted(path.name for path in (folder / "copy").iterdir()) == ["0001-n=2.txt", "notes.txt"]


def test_the_results_of_a_large_sweep_are_put_right_after_any_change(project):
    flow = "stages: {a: {run: echo $n > o, out: {o: o}, sweep: {n: {from: 1, to: 120, step: 1}}}}"
    project.run(flow)
    folder = project.folder / "msaflow-work/results/flow/a"
    for lost in ("o/0007-n=7", "table.csv"):
        (folder / lost).unlink()
        project.run()
        assert (folder / lost).exists()
    project.run(flow.replace("from: 1, to: 120, step: 1", "from: 120, to: 1, step: -1"))
    assert [int(path.read_text()) for path in sorted(folder.glob("o/*"))] == list(range(120, 0, -1))


def test_values_come_back_from_the_catalog_as_they_were(project):
    value = 'a "b" \\n \t\n\x7f é'
    project.run("{params: {v: x}, stages: {a: {run: 'true', with: {v: $params.v}}}}", f"--set=v={value}")
    assert project.results("a")[0]["params"] == {"v": value}
