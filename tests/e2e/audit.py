"""A workflow whose answer is known, and the checks that a run which met faults must pass."""

import json
import re
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

from conftest import wait_until

# Each output is written in two halves. A member that is wrongly given up changes the answer.
FLOW = """
    stages:
      source:
        run: note source $PWD; echo -n 1 > o; {pause}; echo 0 >> o
        out: {{o: o}}
      square:
        run: >
          note square$n $PWD; echo $(<$i) > o/first; {pause}; echo $((n * n)) > o/second;
          echo "{{\\"score\\": $n}}" > $MSAFLOW_METRICS
        in: {{i: $source.o}}
        sweep: {{n: {{from: 1, to: {members}, step: 1}}}}
        out: {{o: o/}}
        best: {{max: score}}
        on_failure: {on_failure}
      add:
        run: note add$k $PWD; echo -n $(($(<$i/first) + $(<$i/second))) > o; {pause}; echo >> o
        each: square
        in: {{i: $square.o}}
        with: {{k: $square.n}}
        out: {{o: o}}
      total:
        run: note total $PWD; cat $i/* > o; {pause}; echo best $best >> o
        in: {{i: $add.o}}
        with: {{best: $square.best.n}}
        out: {{o: o}}
    """


def write_flow(project, members, pause=":", on_failure="stop"):
    project.write("flow.yaml", FLOW.format(members=members, pause=pause, on_failure=on_failure))


def going_on(project):
    """An engine that was killed before it recorded its run had started nothing."""
    return ["resume"] if project.json("runs") else ["run", "flow.yaml"]


def journalled(work):
    """The folders of the attempts that the workers have recorded as done."""
    lines = [line for path in work.rglob("*.journal") for line in path.read_text().split("\n")[:-1]]
    found = (re.match(r"ended\t.*\tfolder=([^\t]+).*\toutcome=1\t.*\t[0-9a-f]{32}$", line) for line in lines)
    return {match[1] for match in found if match}


def check_answer(project, members):
    expected = "".join(f"{10 + n * n}\n" for n in range(1, members + 1)) + f"best {members}\n"
    assert (project.folder / "msaflow-work/results/flow/total/o").read_text() == expected


def audit(project, members, *, each_once):
    """The answer is right, no record is lost, and no task ran again after it was recorded as done."""
    wait_until(lambda: not project.processes())
    check_answer(project, members)
    assert json.loads(project.call("verify", "--json").stdout)["replaced"] == []
    work = project.folder / "msaflow-work"
    with closing(sqlite3.connect(work / "catalog.db")) as catalog:
        assert catalog.execute("SELECT state FROM run").fetchall() == [("done",)]
        done = {folder for (folder,) in catalog.execute("SELECT folder FROM attempt WHERE outcome = 1")}
    assert journalled(work) <= done
    starts = [line.split() for line in (project.trace / "notes").read_text().splitlines()]
    last = {task: str(Path(folder).relative_to(work)) for task, folder in starts}
    assert len(last) == 2 + 2 * members and set(last.values()) == done
    if each_once:
        assert set(Counter(task for task, _ in starts).values()) == {1}
