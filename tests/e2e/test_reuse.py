"""What runs again, and what does not."""

import os
import shutil
import sys

import pytest

FLOW = """
    params: {size: 1}
    stages:
      first: {run: 'note first; sh make.sh > "$o"', with: {size: $params.size}, out: {o: o}}
      second: {run: 'note second; cat "$a" "$b" > "$o"', in: {a: $first.o, b: data.txt}, out: {o: o}}
      apart: {run: 'note apart; cat "$a"/* > "$o"', in: {a: folder}, out: {o: o}}
    """


@pytest.fixture
def done(traced):
    traced.write("make.sh", 'echo "$size"\n')
    traced.write("data.txt", "data\n")
    traced.write("folder/a", "a\n")
    assert traced.executed(FLOW) == ["apart", "first", "second"]
    return traced


def test_a_second_run_executes_nothing(modular):
    flow = "stages: {a: {run: note $n, sweep: {n: [1, 2]}}}"
    assert modular.executed(flow) == ["1", "2"]
    assert modular.executed() == []
    assert modular.executed(flow.replace("[1, 2]", "[3, 2, 1]")) == ["3"]
    assert [row["reused"] for row in modular.results("a")] == [False, True, True]


@pytest.mark.parametrize(
    ("file", "text", "again", "why"),
    [
        ("make.sh", 'echo "$size$size"\n', ["first", "second"], "the file make.sh"),
        ("make.sh", 'echo "$size" # same result\n', ["first"], "the file make.sh"),
        ("data.txt", "DATA\n", ["second"], "the input b"),
        ("folder/b", "", ["apart"], "the input a"),
        ("flow.yaml", FLOW.replace("size: 1", "size: 2"), ["first", "second"], "the value of size"),
        ("flow.yaml", FLOW.replace("note apart", "note  apart"), ["apart"], "command"),
        ("flow.yaml", FLOW.replace("apart: {", "apart: {setup: 'true', "), ["apart"], "setup"),
    ],
)
def test_an_edit_reruns_only_what_depends_on_it(done, file, text, again, why):
    done.write(file, text)
    assert why in done.call("plan", "flow.yaml").stdout
    assert done.executed() == again
    assert done.executed() == []


def test_an_edit_that_keeps_size_and_time_is_seen(done):
    before = (done.folder / "data.txt").stat()
    os.utime(done.write("data.txt", "DATA\n"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert done.executed() == ["second"]


def test_times_resources_and_environment_are_not_in_the_key(done):
    for path in done.folder.rglob("*"):
        os.utime(path, (1, 1))
    done.env["ANYTHING"] = "new"
    assert done.executed(FLOW.replace("first: {", "first: {module: dam, resources: {memory: 9M}, ")) == []


def test_a_moved_project_reuses_and_resumes(done, tmp_path):
    done.run(FLOW + "  last: {run: 'false'}", status=1)
    done.folder = shutil.move(
        shutil.copytree(done.folder, tmp_path / "copy", symlinks=True), tmp_path / "a b"
    )
    done.write("flow.yaml", FLOW + "  last: {run: note last}")
    done.call("resume")
    assert done.notes() == ["apart", "first", "last", "second"]
    assert done.executed() == []
    assert done.output("second").is_relative_to(done.folder)


def test_helpers_of_scripts_count(traced):
    traced.write("code/main.py", "import helper\nfrom package.inner import value\n")
    files = ["helper.py", "deeper.py", "package/__init__.py", "package/inner.py"]
    for name, text in zip(files, ["import deeper\n", "", "", "value = 1\n"], strict=True):
        traced.write(f"code/{name}", text)
    assert traced.executed(f"stages: {{a: {{run: note a; {sys.executable} code/main.py}}}}") == ["a"]
    for name in [*files, "unrelated.py", "helper.txt"]:
        with (traced.folder / "code" / name).open("a") as file:
            file.write("# edited\n")
        assert traced.executed() == (["a"] if name in files else []), name


def test_a_named_variable_is_a_value(traced):
    for level, again in (("1", ["1"]), ("1", []), ("2", ["2"])):
        traced.env["LEVEL"] = level
        assert traced.executed("stages: {a: {run: note $n, with: {n: $env.LEVEL}}}") == again


def test_force_replaces_a_result_for_later_runs(traced):
    traced.run("""
        stages:
          draw: {run: 'note draw; echo "$SRANDOM$RANDOM$$" > o', out: {o: o}}
          use: {run: note use, in: {a: $draw.o}}
        """)
    assert traced.executed(None, "--force", "use") == ["use"]
    assert traced.executed(None, "--force", "draw") == ["draw", "use"]
    forced = traced.output("draw")
    assert traced.executed() == []
    assert traced.output("draw") == forced


def test_a_forced_run_that_fails_does_not_bring_the_old_result_back(traced):
    traced.run("stages: {a: {run: 'note a; [ -z \"${BROKEN-}\" ]'}}")
    traced.env["BROKEN"] = "yes"
    traced.run(None, "--force", "a", status=1)
    traced.env["BROKEN"] = ""
    assert traced.executed() == ["a"]


def test_an_uncached_stage_runs_once_in_each_run(traced):
    flow = """
        stages:
          fetch: {run: note fetch; echo same > o, out: {o: o}, cache: false}
          use: {run: 'note use; [ -e "$TRACE/mended" ]', in: {a: $fetch.o}}
        """
    traced.run(flow, status=1)
    traced.release("mended")
    traced.call("resume")
    assert traced.notes() == ["fetch", "use", "use"]
    assert traced.executed() == ["fetch"]


@pytest.mark.parametrize("damage", ["changed", "purged"])
def test_a_damaged_stored_file_is_made_again(done, damage):
    stored = done.output("first")
    if damage == "changed":
        stored.chmod(0o644)
        stored.write_text("9\n")
    else:
        shutil.rmtree(done.folder / "msaflow-work/runs/1/first")
    assert done.executed() == ["first"]
    assert (done.folder / "msaflow-work/results/flow/first/o").read_text() == "1\n"


def test_an_input_edited_under_a_task_gives_no_result_for_the_old_content(modular):
    modular.write("data.txt", "old\n")
    modular.write("flow.yaml", "stages: {a: {run: 'hold a; cat $i > o', in: {i: data.txt}, out: {o: o}}}")
    engine = modular.start("run", "flow.yaml")
    modular.wait_for("a")
    modular.write("data.txt", "new\n")
    modular.release("a")
    assert "changed while it ran" in engine.communicate()[1]
    assert modular.output("a").read_text() == "new\n"
    modular.write("data.txt", "old\n")
    assert modular.executed() == ["a"]
    assert modular.output("a").read_text() == "old\n"


def test_an_input_that_is_edited_and_put_back_under_a_task_is_noticed(traced):
    traced.write("data.txt", "old\n")
    traced.write(
        "flow.yaml", "stages: {a: {run: 'hold a; cat $i > o; hold b', in: {i: data.txt}, out: {o: o}}}"
    )
    engine = traced.start("run", "flow.yaml")
    for word, text in (("a", "new\n"), ("b", "old\n")):
        traced.wait_for(word)
        traced.write("data.txt", text)
        traced.release(word)
    assert "changed while it ran" in engine.communicate()[1]
    assert traced.output("a").read_text() == "old\n"


def test_a_task_may_make_hard_links_to_its_inputs(traced):
    flow = """
        stages:
          many: {run: echo $n > o/part, sweep: {n: [1, 2]}, out: {o: o/}}
          all: {run: 'note all; cp -rlL $all $table .', in: {all: $many.o, table: $many.table}}
        """
    assert traced.executed(flow) == ["all"]
