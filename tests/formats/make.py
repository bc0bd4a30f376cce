"""Writes tests/formats/VERSION.tar.xz: a small project whose work folder has every stored format.

Run it with build/venv/bin/python when a format's version is raised, and keep the older archives.
"""

import shutil
import sqlite3
import sys
import tarfile
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))

from conftest import TracedProject, wait_until  # noqa: E402
from faults import faults_for  # noqa: E402

# The catalog and the datasets remember where they were made.
PLACE = Path("/tmp/msaflow-example")
SAMPLES = "x,y,label\n" + "".join(f"{i % 2 * 9 + i / 8},{i % 3},{i % 2}\n" for i in range(16))
MODEL = """
    stages:
      halves: {uses: split, in: {data: samples.csv}, with: {fraction: 0.5, seed: 1}}
      fit: {uses: train, in: {data: $halves.train}, with: {method: svm}}
    """
COMMANDS = """
    stages:
      many: {run: 'note $n; wc -l < $i > o/lines', in: {i: samples.csv}, sweep: {n: [1, 2]}, out: {o: o/}}
      last: {run: 'hold last; cat $i/*/lines > o', in: {i: $many.o, table: $many.table}, out: {o: o}}
    """


def fill(project):
    """Run 1 is done. Run 2 lost its engine, so that its last result is only in a journal."""
    project.write("samples.csv", SAMPLES)
    project.write("model.yaml", MODEL)
    project.write("flow.yaml", COMMANDS)
    project.call("run", "model.yaml")
    engine = project.start("run", "flow.yaml")
    project.wait_for("last")
    engine.kill()
    engine.communicate()
    project.release("last")
    wait_until(lambda: not project.processes())


def anonymous(entry):
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    return None if entry.name.endswith("-journal") else entry


def main():
    (PLACE / "trace").mkdir(parents=True)
    try:
        project = TracedProject(PLACE / "project", PLACE / "trace")
        project.env |= faults_for(project, host="example")
        fill(project)
        with closing(sqlite3.connect(project.folder / "msaflow-work/catalog.db")) as catalog:
            [(version,)] = catalog.execute("PRAGMA user_version")
        with tarfile.open(HERE / f"{version}.tar.xz", "w:xz") as archive:
            archive.add(project.folder, ".", filter=anonymous)
    finally:
        shutil.rmtree(PLACE)


if __name__ == "__main__":
    main()
