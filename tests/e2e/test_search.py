"""The searches random, refine and halving."""

import csv
import itertools
import json
import math
import random
import shutil
from pathlib import Path

import pytest


def scored(formula, *names, before="true"):
    """A stage that notes the values of these names, and whose metric m is an expression of awk."""
    shown = " ".join(f"${name}" for name in names)
    assignments = " ".join(f"-v {name}=${name}" for name in names)
    program = f'BEGIN {{printf "{{\\"m\\": %.17g}}", {formula}}}'
    return {
        "run": f"note {shown}; {before}; echo {shown} > $o; awk {assignments} '{program}' > $MSAFLOW_METRICS",
        "out": {"o": "o.txt"},
        "best": {"min": "m"},
    }


def flow(**stages):
    return json.dumps({"stages": stages})


def members(project, stage, *names, best=False):
    rows = [row for row in project.results(stage) if row["best"] or not best]
    return [" ".join(row["params"][name] for name in names) for row in rows]


def planned(project, stage):
    (found,) = [each for each in project.json("plan", "flow.yaml")["stages"] if each["name"] == stage]
    return found["tasks"], found["reused"], found["provisional"]


def span(first, last, **by):
    return {"from": first, "to": last} | (by or {"step": 1})


def test_random_samples_a_huge_grid_and_more_draws_keep_the_earlier_ones(traced):
    sweep = {"a": span(1, 1e12), "b": span(0, 1, step=1e-9), "c": span(1e-100, 1e100, factor=10)}

    def executed(**search):
        return traced.executed(flow(s=scored("a", *"abc") | {"sweep": sweep, "search": search}))

    first = executed(random=6, seed=1)
    points = [[float(value) for value in member.split()] for member in members(traced, "s", *"abc")]
    assert len(set(first)) == 6 and points == sorted(points)
    assert all(a == int(a) and 0 <= b <= 1 and math.log10(c) % 1 == 0 for a, b, c in points)
    assert max(a for a, _, _ in points) > 1e11
    assert planned(traced, "s") == (6, 6, False)
    assert len(executed(random=8, seed=1)) == 2
    assert set(first) < set(members(traced, "s", *"abc"))
    assert len(executed(random=6, seed=2)) == 6


def test_random_draws_evenly_and_at_most_the_whole_grid(traced):
    skipped = {"run": "false", "when": "1 > 2"}
    traced.run(
        flow(
            some=skipped | {"sweep": {"a": span(0, 9), "b": span(1, 1e6)}, "search": {"random": 2000}},
            every=skipped | {"sweep": {"a": [2, 1], "b": span(1, 3)}, "search": {"random": 100}},
        )
    )
    drawn = members(traced, "some", "a")
    assert all(140 < drawn.count(str(a)) < 260 for a in range(10))
    assert members(traced, "every", "a", "b") == ["2 1", "2 2", "2 3", "1 1", "1 2", "1 3"]


@pytest.mark.parametrize("listed", [False, True])
def test_every_seed_and_tile_gets_the_same_sample(traced, listed):
    sweep = {"x": list(range(20)), "seed": [1, 2], "part": [3, 4]}
    rows = [dict(zip(sweep, values, strict=True)) for values in itertools.product(*sweep.values())]
    search = scored("x", "x") | {
        "each": "tiles",
        "sweep": rows if listed else sweep,
        "search": {"random": 3},
        "best": {"min": "m", "mean": ["seed"], "per": ["part"]},
    }
    traced.run(flow(tiles={"run": "true", "sweep": {"tile": ["a", "b"]}}, s=search))
    drawn = sorted(set(members(traced, "s", "x")), key=int)
    expected = [" ".join(values) for values in itertools.product("ab", drawn, "12", "34")]
    assert len(drawn) == 3 and members(traced, "s", "tile", *sweep) == expected
    assert members(traced, "s", "x", best=True) == [drawn[0]] * 8


BOWL = scored("(x - 0.637)^2 + (log(y / 37))^2 + (k != 2)", "x", "y", "k") | {
    "sweep": {"x": span(0, 1, step=0.25), "y": span("1.0", 1000, factor=10), "k": [1, 2]}
}
READER = {"run": "cat $i > $o", "in": {"i": "$s.best.o"}, "out": {"o": "o"}}


def test_refine_closes_in_and_later_stages_see_all_its_rounds(traced):
    text = flow(
        s=BOWL | {"search": {"refine": 3}},
        winner=READER,
        table=READER | {"in": {"i": "$s.table"}},
        every={"run": "true", "each": "s", "when": "1 > 2"},
    )
    traced.write("flow.yaml", text)
    foreseen = planned(traced, "s")
    ran = traced.executed()
    rows = members(traced, "s", "x", "y", "k")
    assert ran == sorted(set(rows)) and members(traced, "every", "x", "y", "k") == rows
    assert foreseen[1:] == (0, True) and 40 < len(rows) <= foreseen[0] <= 40 + 3 * 15
    assert {row.split()[2] for row in rows[40:]} == {"2"}
    x, y, _ = map(float, traced.output("winner").read_text().split())
    assert abs(x - 0.637) < 0.25 / 27 and abs(math.log10(y / 37)) < 1 / 8
    assert [" ".join(row[:3]) for row in csv.reader(traced.output("table").read_text().split()[1:])] == rows
    published = traced.folder / "msaflow-work/results/flow/s"
    assert (published / "best/o.txt").read_text() == traced.output("winner").read_text()
    assert len(list((published / "o").iterdir())) == len(rows)

    assert traced.executed() == [] and planned(traced, "s") == (len(rows), len(rows), False)
    assert traced.executed(text, "--force", "s") == ran


def test_refine_finds_each_whole_optimum_and_stays_in_its_range(traced):
    goals = [-40, 0, 100, 500, *random.Random(1).sample(range(100), 5)]
    search = scored("(n - goal)^2", "n", "goal") | {
        "sweep": {"goal": goals, "n": span(100, 0, step=-30)},
        "search": {"refine": 20},
        "best": {"min": "m", "per": ["goal"]},
    }
    ran = traced.executed(flow(s=search))
    assert all(0 <= int(note.split()[0]) <= 100 for note in ran) and len(ran) < 15 * len(goals)
    found = sorted(members(traced, "s", "goal", "n", best=True))
    assert found == sorted(f"{goal} {min(max(goal, 0), 100)}" for goal in goals)


def test_refine_narrows_for_each_inherited_member_by_the_mean(traced):
    search = scored("(x - goal - seed)^2", "x", "goal", "seed") | {
        "each": "goals",
        "sweep": {"x": span(0, "$goals.m", step=4), "seed": [-1, 1]},
        "search": {"refine": 2},
        "best": {"min": "m", "mean": ["seed"]},
    }
    last = {"run": "echo $x > $o", "each": "goals", "with": {"x": "$s.best.x"}, "out": {"o": "o"}}
    traced.run(flow(goals=scored("goal + 5", "goal") | {"sweep": {"goal": [3, 5]}}, s=search, last=last))
    assert [traced.output("last", member=i).read_text() for i in (0, 1)] == ["3\n", "5\n"]
    assert {row["count"] for row in traced.results("s")} == {2}


def test_until_stops_a_search_early_or_fails_it(traced):
    def text(rounds, until):
        search = {"sweep": {"x": span("0.0", 8, step=4)}, "search": {"refine": rounds, "until": until}}
        return flow(s=scored("(x - 2.6)^2", "x") | search, winner=READER)

    assert traced.executed(text(9, 2)) == ["0", "4", "8"]
    outcome = traced.run(text(1, 0.02), status=1)
    assert "m never reached 0.02; the best was 0.36, of s[x=2]" in outcome.stderr
    assert traced.results("winner") == []
    traced.write("flow.yaml", text(9, 0.02))
    traced.call("resume")
    assert traced.notes() == ["0", "1", "2", "2.5", "3", "3.5", "4", "6", "8"]
    assert traced.output("winner").read_text() == "2.5\n"


def test_a_killed_search_goes_on_where_it_was(traced):
    stage = scored("(x - 2.9)^2", "x", before="[ $x != 3 ] || hold held")
    traced.write(
        "flow.yaml", flow(s=stage | {"sweep": {"x": span("0.0", 8, step=4)}, "search": {"refine": 3}})
    )
    engine = traced.start("run", "flow.yaml")
    traced.wait_for("held")
    engine.kill()
    engine.wait()
    traced.release("held")
    traced.call("resume")
    engine.communicate()
    assert members(traced, "s", "x") == ["0", "4", "8", "2", "6", "1", "3", "2.5", "3.5"]
    assert traced.notes() == sorted([*members(traced, "s", "x"), "held"])


@pytest.mark.parametrize("search", [{"refine": 2}, {"halving": "e", "from": 1, "to": 4}])
def test_a_failed_member_holds_up_the_next_round_unless_it_is_skipped(traced, search):
    stage = scored("x", "x", before="[ $x != 0 ]") | {"sweep": {"x": span(0, 16, step=4)}, "search": search}
    traced.run(flow(s=stage, winner=READER), status=1)
    assert len(traced.results("s")) == 5
    traced.run(flow(s=stage | {"on_failure": "skip"}, winner=READER))
    assert traced.output("winner").read_text() == ("4\n" if "halving" in search else "1\n")


# Adds a line to its checkpoint for each epoch that it lacks. Its output is all those lines.
TRAINER = {
    "run": """
        log=$MSAFLOW_CHECKPOINT/state/log; mkdir -p "${log%/*}"; touch "$log"
        for ((e = $(wc -l < "$log") + 1; e <= epochs; e++)); do
            note $x.$e; echo $x.$e >> "$log"; [ ! -e "$TRACE/break-$x.$e" ]
        done
        cp "$log" $o; echo "{\\"m\\": $((x + 10 * epochs))}" > $MSAFLOW_METRICS
    """,
    "out": {"o": "o"},
    "sweep": {"x": [5, 3, 1, 4, 2]},
    "best": {"min": "m"},
}


def halving(first=1, last=8, **more):
    search = {"halving": "epochs", "from": first, "to": last}
    return flow(s=TRAINER | {"search": search} | more, winner=READER)


def epochs(x, last, first=1):
    return [f"{x}.{e}" for e in range(first, last + 1)]


def test_halving_gives_more_to_the_better_ones_which_go_on_from_their_checkpoints(modular):
    modular.write("flow.yaml", halving())
    assert planned(modular, "s") == (11, 0, True)
    assert modular.executed() == epochs(1, 8) + epochs(2, 4) + epochs(3, 2) + ["4.1", "5.1"]
    rounds = ["5 1", "3 1", "1 1", "4 1", "2 1", "3 2", "1 2", "2 2", "1 4", "2 4", "1 8"]
    assert members(modular, "s", "x", "epochs") == rounds
    # Its earlier rounds have lower values, but only the last one counts.
    assert members(modular, "s", "x", "epochs", best=True) == ["1 8"]
    assert modular.output("winner").read_text().split() == epochs(1, 8)
    assert modular.executed() == [] and planned(modular, "s") == (11, 11, False)
    assert not list((modular.folder / "msaflow-work/checkpoints").iterdir())


def test_a_round_starts_from_the_checkpoint_before_it_and_from_no_other(traced):
    def check():
        for row in traced.results("s"):
            made = Path(row["outputs"]["o"]).read_text().split()
            assert made == epochs(row["params"]["x"], int(row["params"]["epochs"]))

    traced.run(halving())
    assert traced.executed(halving(last=3)) == ["1.3", "2.3"]
    check()
    shutil.rmtree(traced.output("s", "MSAFLOW_CHECKPOINT", 6))
    damaged = traced.output("s", "MSAFLOW_CHECKPOINT", 7) / "state/log"
    damaged.chmod(0o644)
    damaged.write_text("wrong\n")
    assert traced.executed(halving(last=5)) == ["1.2", "1.5", "2.2"]
    check()


def test_a_failed_round_keeps_its_own_progress(traced):
    traced.release("break-1.6")
    traced.run(halving(), status=1)
    traced.call("resume")
    assert [note for note in traced.notes() if note.startswith("1.")] == epochs(1, 8)
    assert traced.output("winner").read_text().split() == epochs(1, 8)
    outcome = traced.run(halving(first=2, on_failure="skip", sweep={"x": [1, 7]}, setup="true"), status=1)
    assert "no member of the last round has a finite value" in outcome.stderr


def test_a_failed_round_leaves_nothing_to_another(traced):
    traced.release("break-1.6")
    traced.run(halving(), status=1)
    assert traced.executed(halving(last=5)) == ["1.5"]
    assert traced.output("winner").read_text().split() == epochs(1, 5)
    traced.run(halving(), status=1)
    shutil.rmtree(traced.output("s", "MSAFLOW_CHECKPOINT", 2))
    assert traced.executed(halving(last=5)) == ["1.1"]


def test_paths_and_links_in_a_checkpoint_hold_in_the_next_round(traced):
    command = """
        c=$MSAFLOW_CHECKPOINT
        if ((epochs == 1)); then [ -z "$(ls -A $c)" ]; mkdir $c/d; else cat $c/d/latest $(<$c/path) > $o; fi
        echo $epochs > $c/$epochs; ln -sf $c/$epochs $c/d/latest; echo $c/$epochs > $c/path
        touch $o; echo '{"m": 1}' > $MSAFLOW_METRICS
    """
    traced.run(halving(run=command))
    assert traced.output("winner").read_text() == "4\n4\n"
    assert (traced.output("s", "MSAFLOW_CHECKPOINT") / "d/latest").read_text() == "1\n"


def test_all_ranks_of_a_round_find_the_checkpoint(on_slurm):
    command = """
        echo $epochs >> $MSAFLOW_CHECKPOINT/$RANK
        ((RANK == 0)) && echo '{"m": 1}' > $MSAFLOW_METRICS || cp $MSAFLOW_CHECKPOINT/1 $o
    """
    on_slurm.run(halving(run=command, sweep={"x": [1, 2]}, resources={"nodes": 2}, module="cm"))
    assert on_slurm.output("winner").read_text() == "1\n8\n"


def test_halving_ranks_means_within_each_group_of_a_sample(traced):
    search = scored("sign * (x + 100 * seed * (x % 2))", "x", "sign", "seed", "share") | {
        "sweep": {"sign": [1, -1], "x": span(1, 1000), "seed": [-1, 1]},
        "search": {"random": 4, "halving": "share", "from": 0.1, "to": 1, "factor": 3},
        "best": {"max": "m", "mean": ["seed"], "per": ["sign"]},
    }
    traced.run(flow(s=search, again={"run": "true", "each": "s.best"}))
    drawn = sorted(set(members(traced, "s", "x")), key=int)
    rows = members(traced, "s", "sign", "x", "share")[::2]
    assert rows[8:12] == [f"1 {x} 0.3" for x in drawn[2:]] + [f"-1 {x} 0.3" for x in drawn[:2]]
    assert rows[12:] == members(traced, "again", "sign", "x", "share")[::2]
    assert rows[12:] == [f"1 {drawn[3]} 1", f"-1 {drawn[0]} 1"]


def test_built_in_stages_are_searched_by_their_declared_types(project):
    cluster = {"uses": "cluster", "in": {"data": "$points.data"}, "best": {"max": "ari"}}
    validate = {"uses": "validate", "in": {"data": "$points.data"}, "best": {"max": "accuracy"}}
    ranges = {"eps": span(1, 3), "min_points": span("2.0", 8, step=3)}
    text = flow(
        points={"uses": "generate", "with": {"kind": "points", "size": 600}},
        refined=cluster | {"sweep": ranges, "search": {"refine": 1}},
        halved=validate
        | {"sweep": {"C": [1e-4, 10, 1e-3]}, "search": {"halving": "folds", "from": 2, "to": 5}},
    )
    project.write("flow.yaml", text)
    assert planned(project, "halved") == (6, 0, True)
    project.run()
    assert any("." in eps for eps in members(project, "refined", "eps"))
    assert all(count.isdigit() for count in members(project, "refined", "min_points"))
    assert members(project, "halved", "folds") == list("222445")
    assert members(project, "halved", "C", "folds", best=True) == ["10 5"]
    project.run()
    assert all(row["reused"] for stage in ("refined", "halved") for row in project.results(stage))
