"""Kills the engine and the worker at each of their steps on disk in turn, and fails each step in turn."""

import errno
import itertools
import os
import shutil
import subprocess

import pytest
from audit import audit, check_answer, going_on, write_flow
from conftest import wait_until
from faults import faulty

MEMBERS = 2


@pytest.fixture
def serial(traced):
    traced.use_site("local", cm={"cores": 1})
    return traced


def chosen(steps):
    """SQLite writes each page apart. Except in `make soak`, the first and last of a row stand for it."""
    for _, row in itertools.groupby(enumerate(steps, 1), key=lambda step: step[1]):
        numbers = [number for number, _ in row]
        yield from numbers if "MSAFLOW_SOAK_KILLS" in os.environ else sorted({numbers[0], numbers[-1]})


def each_step(project, prepare, arguments, **settings):
    """Runs with the fault at each of an undisturbed run's steps. Gives each status and error text."""
    log, once = project.trace / "steps", project.trace / "struck"

    def run(step):
        shutil.rmtree(project.folder / "msaflow-work", ignore_errors=True)
        shutil.rmtree(once, ignore_errors=True)
        prepare()
        log.write_text("")
        (project.trace / "notes").write_text("")
        with faulty(project, step=step, log=log, once=once, **settings):
            engine = project.start("run", "flow.yaml", *arguments)
        errors = engine.communicate(timeout=100)[1]
        return log.read_text().splitlines(), engine.returncode, errors

    undisturbed, status, errors = run(0)
    assert len(undisturbed) > 20 and status == 0, errors
    for step in chosen(undisturbed):
        steps, status, errors = run(step)
        # A slow run saves more often than a quick one.
        if step <= len(steps):
            print(f"step {step}: {steps[step - 1]}: status {status}\n{errors}")
            yield status, errors


@pytest.mark.parametrize("kind", ["kill", "fail"])
@pytest.mark.parametrize("program", ["msaflow", "msaflow-worker"])
def test_resume_gives_the_right_result_after_a_fault_at_any_step(serial, program, kind):
    write_flow(serial, MEMBERS, on_failure="skip")
    for status, errors in each_step(serial, lambda: None, [], program=program, kind=kind, errno=errno.EIO):
        if status == 0:
            check_answer(serial, MEMBERS)
        elif kind == "fail":
            assert status == 1 and ("Input/output error" in errors or "disk I/O error" in errors)
        serial.call(*going_on(serial))
        audit(serial, MEMBERS, each_once=program == "msaflow")


@pytest.mark.parametrize(("program", "number"), [("msaflow", errno.EDQUOT), ("msaflow-worker", errno.ENOSPC)])
def test_a_disk_that_fills_at_any_step_stops_the_run_and_says_so(serial, program, number):
    write_flow(serial, MEMBERS, on_failure="skip")
    full = serial.trace / "full"
    for status, errors in each_step(
        serial, lambda: None, [], program=program, kind="fill", errno=number, full=full
    ):
        wait_until(lambda: not serial.processes())
        full.unlink()
        if status == 0:
            check_answer(serial, MEMBERS)
        else:
            assert status == 1 and os.strerror(number) in errors
        serial.call(*going_on(serial))
        audit(serial, MEMBERS, each_once=False)


def test_a_task_that_fills_the_disk_stops_the_run_and_is_not_skipped(serial):
    flow = """
        stages:
          a:
            run: 'note $n; [ $n != 2 -o -e $TRACE/cleared ] || touch $TRACE/full; echo $n > o'
            sweep: {n: [1, 2, 3]}
            out: {o: o}
            on_failure: skip
        """
    with faulty(serial, full=serial.trace / "full"):
        errors = serial.run(flow, status=1).stderr
    assert "No space left on device" in errors and "msaflow gc" in errors
    serial.release("cleared")
    serial.call("resume")
    assert [row["state"] for row in serial.results("a")] == ["done"] * 3
    serial.call("verify")


def test_gc_frees_a_full_disk(serial):
    serial.run("stages: {a: {run: echo > o, out: {o: o}, sweep: {n: {from: 1, to: 50, step: 1}}}}")
    work = serial.folder / "msaflow-work"
    (work / "catalog.db-journal").unlink()
    with faulty(serial, full=work / "runs/1"):
        serial.call("gc", "--yes", 1)
    assert serial.json("runs") == [] and not (work / "runs/1").exists()


def test_a_forced_run_killed_at_any_step_never_mixes_old_and_new(serial, tmp_path):
    serial.env["AGE"] = "old"
    serial.run("""
        stages:
          a: {run: 'echo $AGE > o', sweep: {n: [1, 2]}, out: {o: o}}
          b: {run: 'cat $i/* > o', in: {i: $a.o}, out: {o: o}}
        """)
    work = serial.folder / "msaflow-work"
    shutil.move(work, tmp_path / "old")
    serial.env["AGE"] = "new"
    ages = set()

    def restore():
        subprocess.run(["cp", "-a", tmp_path / "old", work], check=True)

    for _ in each_step(serial, restore, ["--force=a"], program="msaflow", kind="kill"):
        age = "new" if len(serial.json("runs")) == 2 else "old"
        serial.run()
        assert (work / "results/flow/b/o").read_text() == f"{age}\n{age}\n"
        wait_until(lambda: not serial.processes())
        ages.add(age)
    assert ages == {"old", "new"}


@pytest.mark.parametrize("damage", ["cut", "zeroed", "changed"])
def test_a_damaged_record_in_a_journal_is_no_result(serial, damage):
    serial.write("metrics.json", '{"m": 12}')
    serial.write("flow.yaml", "stages: {a: {run: 'hold a; cp metrics.json $MSAFLOW_METRICS'}}")
    engine = serial.start("run", "flow.yaml")
    serial.wait_for("a")
    engine.kill()
    engine.communicate()
    serial.release("a")
    wait_until(lambda: not serial.processes())
    [journal] = serial.folder.rglob("*.journal")
    before, after = journal.read_text().split('\tmetrics={"m":12}')
    ends = {"cut": "\n", "zeroed": "\0" * 17 + after, "changed": '\tmetrics={"m":13}' + after}
    journal.write_text(before + ends[damage])
    serial.call("resume")
    assert serial.notes() == ["a", "a"] and serial.results("a")[0]["metrics"] == {"m": 12}
