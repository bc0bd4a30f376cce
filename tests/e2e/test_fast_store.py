"""The site's fast store: a cache of the inputs that several tasks read."""

import fcntl
import json
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
from conftest import APPTAINER_PATH
from faults import faulty

MEGABYTE = 1 << 20


def give_tier(project, size="64M", name="tier"):
    """Adds a fast store to the project's site, and gives our folder in it."""
    if "MSAFLOW_SITE" not in project.env:
        project.use_site("local", cm={"cores": 4})
    site = Path(project.env["MSAFLOW_SITE"])
    path = project.trace / name
    site.write_text(
        json.dumps(json.loads(site.read_text()) | {"fast_store": {"path": str(path), "size": size}})
    )
    project.tier = path / f"msaflow-{os.geteuid()}"
    return project.tier


@pytest.fixture
def tiered(traced):
    give_tier(traced)
    traced.write("data/a.txt", "first\n")
    return traced


def copies(project):
    return sorted(path.name for path in project.tier.glob("*/files/*") if not path.is_symlink())


def readers(command='note "$data"; cat "$data" > "$o"', data="data/a.txt", count=3, **more):
    stage = {"run": command, "in": {"data": data}, "out": {"o": "o"}, "sweep": {"n": list(range(count))}}
    return json.dumps({"stages": {"read": stage | {"cache": False} | more}})


def texts(project, stage="read"):
    return [Path(row["outputs"]["o"]).read_text() for row in project.results(stage)]


def assert_staged_once(project, **more):
    project.write("data/a.txt", "first\n")
    tier = give_tier(project)
    flow = readers('note "$data $(stat -c %i-%z "$data")"; cat "$data" > "$o"', count=4, **more)
    (seen,) = set(project.executed(flow))
    assert seen.startswith(f"{tier}/") and seen.split()[0].endswith("/a.txt")
    assert texts(project) == ["first\n"] * 4
    assert set(project.executed(flow)) == {seen}
    assert copies(project) == ["a.txt"]


def test_a_shared_input_is_staged_once_for_all_modules_and_runs(modular):
    assert_staged_once(modular)


def test_each_rank_finds_the_copy_on_slurm(on_slurm):
    on_slurm.write("data/a.txt", "first\n")
    tier = give_tier(on_slurm)
    flow = readers('note "$data"; [ $RANK != 0 ] || cat "$data" > "$o"', count=2, resources={"nodes": 2})
    seen = on_slurm.executed(flow)
    assert len(seen) == 4 and len(set(seen)) == 1 and seen[0].startswith(f"{tier}/")
    assert texts(on_slurm) == ["first\n"] * 2


def test_only_what_several_tasks_read_is_staged(tiered):
    for name in ("alone", "chain", "tile1", "tile2", "grid1", "grid2"):
        tiered.write(f"data/{name}", name)
    tiered.run("""
        stages:
          fit: {run: 'echo m > $model; note $b', in: {a: data/alone, b: data/chain}, out: {model: model.bin}}
          one: {run: 'note $m; echo > $o', in: {m: $fit.model, b: data/chain}, out: {o: once}}
          two: {run: 'note $m', in: {m: $fit.model, o: $one.o}}
          tiles: {run: 'true', in: {t: $sweep.f}, sweep: {f: {files: data/tile*}}}
          grid: {run: 'true', in: {t: $sweep.f}, sweep: {f: {files: data/grid*}, n: [1, 2]}}
        """)
    assert copies(tiered) == ["chain", "grid1", "grid2", "model.bin"]
    assert [note.startswith(f"{tiered.tier}/") for note in tiered.notes()] == [True] * 3


@pytest.mark.parametrize(("name", "copy"), [("points.npy", "points.npy"), ("points.csv", "converted")])
def test_built_in_stages_make_the_same_files_under_the_same_keys(traced, name, copy):
    points = np.random.default_rng(1).normal(size=(500, 2))
    np.save(traced.folder / "points.npy", points)
    np.savetxt(traced.folder / "points.csv", points, delimiter=",")
    flow = f"""
        stages:
          c: {{uses: cluster, in: {{data: {name}}}, with: {{min_points: 4}}, sweep: {{eps: [0.1, 0.2]}}}}
        """
    traced.run(flow)
    plain = [Path(row["outputs"]["labels"]).read_bytes() for row in traced.results("c")]
    give_tier(traced)
    traced.run(flow)
    assert all(row["reused"] for row in traced.results("c")) and copies(traced) == []
    traced.run(flow, "--force", "c")
    assert copies(traced) == [copy]
    assert [Path(row["outputs"]["labels"]).read_bytes() for row in traced.results("c")] == plain


def test_a_built_in_stage_reads_the_copy(tiered):
    np.save(tiered.folder / "p.npy", np.zeros((5, 2)))
    flow = "stages: {c: {uses: split, in: {data: p.npy}, with: {by: blocks}, sweep: {fraction: [0.4, 0.5]}}}"
    assert f"{tiered.tier}/" in tiered.run(flow, status=1).stderr


@pytest.mark.parametrize("crowd", [0, 300])
def test_side_cars_are_found_also_when_they_come_later(tiered, crowd):
    for index in range(crowd):
        tiered.write(f"data/a{index}", "")
    tiered.write("data/a.hdr", "header\n")
    flow = readers('note "$data"; cat "${data%.txt}".* > "$o"')
    seen = tiered.executed(flow)
    assert texts(tiered) == ["header\nfirst\n"] * 3
    tiered.write("data/a.txt.index", "index\n")
    (tiered.folder / "data/a.hdr").unlink()
    assert tiered.executed(flow) == seen and seen[0].startswith(f"{tiered.tier}/")
    assert texts(tiered) == ["first\nindex\n"] * 3


def test_a_folder_is_staged_with_its_modes_and_times(tiered):
    tiered.write("data/deep/b", "second\n").chmod(0o640)
    os.utime(tiered.folder / "data/deep/b", (1e9, 1e9))
    (tiered.folder / "data/link").symlink_to("deep/b")
    tiered.run(readers('cd "$data"; { cat a.txt link; stat -c "%a %Y" deep/b; } > "$o"', "data"))
    assert texts(tiered) == ["first\nsecond\n640 1000000000\n"] * 3
    assert copies(tiered) == ["data"]


def test_a_program_stays_where_it_is(tiered):
    tiered.write("data/tool", "#!/bin/sh\necho $0\n").chmod(0o755)
    tiered.run(readers('"$data" > "$o"', "data/tool"))
    assert texts(tiered) == [f"{tiered.folder}/data/tool\n"] * 3


def test_the_least_recently_used_is_evicted_unless_it_is_being_read(traced):
    give_tier(traced, "2M")
    for name in "abc":
        traced.write(name, name * MEGABYTE)
    traced.write("huge", "h" * 3 * MEGABYTE)
    for name in ("a", "b", "a", "c", "huge"):
        traced.run(readers(data=name, count=2))
    assert copies(traced) == ["a", "c"]

    traced.write("held.yaml", readers('hold r$n; cat "$data" > "$o"', "a", 2))
    held = traced.start("run", "held.yaml", "--workdir", "other")
    traced.wait_for("r0", "r1")
    for name in "cb":
        traced.run(readers(data=name, count=2))
    assert copies(traced) == ["a", "b"]
    traced.write("double", "d" * 2 * MEGABYTE)
    assert traced.executed(readers(data="double", count=2)) == [f"{traced.folder}/double"] * 2
    assert copies(traced) == ["a", "b"]
    traced.release("r0", "r1")
    held.communicate()
    assert held.returncode == 0


def overwrite(path):
    before = path.stat()
    path.write_text("wrong\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


HARMS = {"purged": lambda path: shutil.rmtree(path.parents[3]), "removed": Path.unlink, "changed": overwrite}


@pytest.mark.parametrize("harm", HARMS)
def test_a_harmed_copy_is_made_again(tiered, harm):
    seen = tiered.executed(readers())
    HARMS[harm](Path(seen[0]))
    assert tiered.executed(readers()) == seen
    assert texts(tiered) == ["first\n"] * 3


@pytest.mark.parametrize("harm", HARMS)
def test_tasks_whose_copy_is_harmed_under_them_run_again_on_the_original(tiered, harm):
    tiered.write("flow.yaml", readers('hold r$n; cat "$data" > "$o"', count=2))
    run = tiered.start("run", "flow.yaml")
    tiered.wait_for("r0", "r1")
    HARMS[harm](*tiered.tier.glob("*/files/a.txt"))
    tiered.release("r0", "r1")
    run.communicate()
    assert (run.returncode, texts(tiered)) == (0, ["first\n"] * 2)


def test_what_a_task_writes_beside_its_input_reaches_the_original_folder(tiered):
    tiered.run(readers('echo $n > "$data.$n"; cat "$data" > "$o"'))
    assert sorted(path.name for path in (tiered.folder / "data").iterdir()) == [
        "a.txt",
        *(f"a.txt.{n}" for n in range(3)),
    ]


@pytest.mark.parametrize("option", ["-s", "-sr"])
def test_an_output_that_links_to_its_input_outlives_the_tier(tiered, option):
    tiered.run(readers(f'ln {option} "$data" "$o"'))
    assert copies(tiered) == ["a.txt"]
    shutil.rmtree(tiered.tier)
    assert texts(tiered) == ["first\n"] * 3
    tiered.call("verify")


@pytest.mark.parametrize(("command", "words"), [("exit 7", "status 7"), ("kill -USR1 $$", "signal 10")])
def test_a_failure_is_the_tasks_own(tiered, command, words):
    assert len(tiered.executed(readers(f"note $n; {command}", count=2), status=1)) == 2
    assert [words in row["message"] for row in tiered.results("read")] == [True, True]


def test_waiting_for_a_copy_holds_up_no_other_task_and_fails_none(tiered):
    tiered.run(readers())
    flow = json.loads(readers(count=2, resources={"time": "1s"}))
    flow["stages"]["other"] = {"run": "note other"}
    with (tiered.tier / "locks").open("w") as locks:
        fcntl.lockf(locks, fcntl.LOCK_EX)
        assert tiered.executed(json.dumps(flow)) == [f"{tiered.folder}/data/a.txt"] * 2 + ["other"]
    assert texts(tiered) == ["first\n"] * 2


def test_tasks_that_start_together_make_one_copy_and_trust_no_half_of_one(tiered):
    tiered.write("big", "b" * 32 * MEGABYTE)
    flow = readers('note $(stat -c %i-%z-%s "$data") "$data"; : > "$o"', "big", 4)
    for _ in range(2):
        (seen,) = set(tiered.executed(flow))
        assert f"-{32 * MEGABYTE} {tiered.tier}/" in seen
        (copy,) = tiered.tier.glob("*/files/big")
        os.truncate(copy, MEGABYTE)
        (copy.parents[1] / "seal").unlink()


def test_a_full_tier_is_passed_by(tiered):
    tiered.run(readers())
    tiered.write("data/a.txt", "other\n")
    with faulty(tiered, folder=tiered.tier, full=tiered.write("full", "")):
        assert tiered.executed(readers()) == [f"{tiered.folder}/data/a.txt"] * 3
    assert texts(tiered) == ["other\n"] * 3 and copies(tiered) == ["a.txt"]


def plant_link(tier):
    (tier.parent / "theirs").mkdir(0o700)
    tier.symlink_to("theirs")


def give_away(path):
    path.mkdir(0o700, exist_ok=True)
    if os.geteuid() != 0:
        pytest.skip("only root can make another user's folder")
    os.chown(path, 12345, 12345)


UNFIT = {
    "a file": (lambda tier: (tier.parent.rmdir(), tier.parent.touch()), "cannot make the folder"),
    "readable": (lambda tier: (tier.mkdir(), tier.chmod(0o750)), "yours alone"),
    "a link": (plant_link, "yours alone"),
    "another's": (give_away, "yours alone"),
    "in another's": (lambda tier: give_away(tier.parent), "another user"),
    "replaceable": (lambda tier: tier.parent.chmod(0o775), "chmod +t"),
}


@pytest.mark.parametrize("case", UNFIT)
def test_an_unfit_place_is_passed_by_and_the_log_says_why(tiered, case):
    tiered.tier.parent.mkdir(0o755)
    UNFIT[case][0](tiered.tier)
    assert tiered.executed(readers()) == [f"{tiered.folder}/data/a.txt"] * 3
    assert UNFIT[case][1] in tiered.call("logs", "read").stdout
    assert not list(tiered.trace.glob("tier/**/a.txt"))


def test_copies_are_private_in_a_place_that_all_share(tiered):
    tiered.tier.parent.mkdir()
    tiered.tier.parent.chmod(0o1777)
    tiered.run(readers())
    assert copies(tiered) == ["a.txt"] and stat.S_IMODE(tiered.tier.stat().st_mode) == 0o700


def test_a_container_sees_the_copy(traced, image):
    tier = give_tier(traced, name='a "fast", odd tier')
    traced.write("data/a.txt", "first\n")
    traced.env |= {"PATH": APPTAINER_PATH, "APPTAINER_NO_MOUNT": "tmp", "BASH_ENV": ""}
    traced.run(readers('{ cat /inside "$data"; echo "$data"; } > "$o"', count=2, container=str(image)))
    assert [text.startswith(f"the image\nfirst\n{tier}/") for text in texts(traced)] == [True, True]
    assert copies(traced) == ["a.txt"]
