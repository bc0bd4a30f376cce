"""Many short tasks on a private Slurm, against a job array, Snakemake with job groups, and Parsl."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from harness import BUILD, ROOT, Row, Run, job, remove, require, speed_row, timed
from jobs_engine import check_files, check_sweep, sweep

sys.path.append(str(ROOT / "tests/e2e"))
from cluster import Cluster

NODES, CORES_OF_NODE = 2, 4
ARRAY_SECONDS, PEER_SECONDS = 45, 30
SNAKEFILE = """
localrules: all
rule all:
    input: expand("{{number}}.txt", number=range(1, {tasks} + 1))
rule one:
    output: "{{number}}.txt"
    group: "packed"
    shell: "echo {{wildcards.number}} > {{output}}"
"""


class Contender:
    """A command that leaves the files 1.txt, 2.txt, ... through Slurm."""

    def __init__(self, name, bench, cluster, tasks, command, limit=PEER_SECONDS, files=()):
        self.name, self.cluster, self.tasks, self.command, self.limit = name, cluster, tasks, command, limit
        self.folder = bench.folder / name.split()[-1]
        self.files = dict(files)

    def run(self):
        remove(self.folder)
        self.folder.mkdir()
        for name, text in self.files.items():
            (self.folder / name).write_text(text)
        path = f"{Path(sys.executable).parent}{os.pathsep}{self.cluster.env['PATH']}"
        os.sync()
        with open(self.folder / "output", "w") as output:
            start = time.perf_counter()
            process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=self.cluster.env | {"PATH": path, "XDG_CACHE_HOME": str(self.folder / "cache")},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                require(process.wait(self.limit) == 0, f"{self.name} failed: see {output.name}")
            except subprocess.TimeoutExpired:
                # A peer that is stuck for some other reason must not pass for a slow one.
                working = any(self.folder.glob("*.txt")) or "RUNNING" in [
                    j.state for j in self.cluster.queue()
                ]
                require(working, f"{self.name} has got no job to run: see {output.name}")
                return Run(self.limit, finished=False)
            else:
                seconds = self.seconds(time.perf_counter() - start)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                self.cluster.end_test()
        check_files([self.folder / f"{number}.txt" for number in range(1, self.tasks + 1)], self.tasks)
        return Run(seconds)

    def seconds(self, elapsed):
        """The peer's own figure, where it leaves one that is free of its start-up."""
        own = self.folder / "seconds"
        return float(own.read_text()) if own.exists() else elapsed


def job_array(bench, cluster, tasks):
    # `sbatch --wait` looks ever more rarely, which would add up to half a minute.
    line = f"""
        sbatch --array=1-{tasks} --output=/dev/null --wrap 'n=$SLURM_ARRAY_TASK_ID; echo $n > $n.txt'
        while [ -n "$(squeue -ho%i)" ]; do sleep 0.25; done
    """
    return Contender("a job array", bench, cluster, tasks, ["bash", "-ec", line], ARRAY_SECONDS)


def snakemake(bench, cluster, tasks):
    command = [
        *("snakemake", "--quiet=all", f"--jobs={NODES}", "--scheduler=greedy", "--executor=cluster-generic"),
        f"--cluster-generic-submit-cmd=sbatch --parsable --cpus-per-task={CORES_OF_NODE}",
        *("--seconds-between-status-checks=1", "--group-components", f"packed={-(-tasks // NODES)}"),
    ]
    files = {"Snakefile": SNAKEFILE.format(tasks=tasks)}
    return Contender("Snakemake", bench, cluster, tasks, command, files=files)


def parsl(bench, cluster, tasks):
    script = Path(__file__).with_name("peer_parsl.py")
    command = [sys.executable, script, *map(str, (tasks, NODES, CORES_OF_NODE))]
    return Contender("Parsl", bench, cluster, tasks, command)


@job("slurm-tasks", 2000)
def many_tasks(bench, tasks):
    require(not (obstacle := Cluster.obstacle(BUILD)), obstacle)
    flow, submissions = sweep(bench, tasks), []
    with Cluster(BUILD) as cluster:
        site = {"scheduler": "slurm", "modules": {"cm": cluster.modules()["cm"]}}
        (flow.folder / "site.yaml").write_text(json.dumps(site))

        def run_ours():
            remove(flow.folder / "msaflow-work")
            cluster.begin_test()
            command = [BUILD / "bin/msaflow", "run", "flow.yaml", "--site=site.yaml"]
            run = timed(command, flow.folder, cluster.variables)
            submissions.append(len(cluster.submissions()))
            cluster.end_test()
            return run

        others = [make(bench, cluster, tasks) for make in (job_array, snakemake, parsl)]
        ours, by_array, *by_engines = bench.medians(run_ours, *(other.run for other in others))
    check_sweep(flow, tasks)
    title = f"{tasks:,} one-line tasks on Slurm"
    yield Row(f"{title}: submissions", str(max(submissions)), "", "", "≤ 3", max(submissions) <= 3)
    yield speed_row(title, ours, others[0].name, by_array, 10)
    for other, run in zip(others[1:], by_engines, strict=True):
        yield speed_row(title, ours, other.name, run, 2)
