"""A private Slurm cluster (see tests/tools/slurm-testbed.sh), and wrappers around its commands."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

TESTBED = Path(__file__).resolve().parents[1] / "tools/slurm-testbed.sh"
COMMANDS = ("sacct", "salloc", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun")
INHERITED = re.compile("SLURM|(SALLOC|SBATCH|SCANCEL|SCONTROL|SINFO|SQUEUE|SRUN|PMIX?)_")
WRAPPER = """#!/bin/bash
real() {{ {real} "$@"; }}
once() {{ mkdir {folder}/{name}."${{1:-once}}" 2>/dev/null; }}
printf -v words '\\t%s' "${{@//$'\\n'/ }}"
echo "{name}\t${{EPOCHREALTIME/,/.}}\t${{SLURM_JOB_ID:-}}$words" >> {folder}/calls
if [ -e {folder}/{name}.fault ]; then . {folder}/{name}.fault; fi
exec {real} "$@"
"""


def leave_slurm(environment):
    """Forgets the caller's job and cluster. An empty configuration keeps Slurm from finding any."""
    for name in [*filter(INHERITED.match, environment)]:
        del environment[name]
    environment["SLURM_CONF"] = os.devnull


class Call(NamedTuple):
    command: str
    time: float
    job: str | None  # in which it was made
    arguments: list[str]


class Job(NamedTuple):
    id: str  # 17, or 17+1 for a component of a heterogeneous job
    partition: str
    state: str
    nodes: str
    name: str


class Cluster:
    def __init__(self, build):
        self.env = os.environ | {"BUILD": str(build), "TESTBED_OWNER": str(os.getpid())}
        leave_slurm(self.env)

    @staticmethod
    def obstacle(build):
        """Why no cluster can be started here, or nothing."""
        return subprocess.run(
            [TESTBED, "check"], env=Cluster(build).env, capture_output=True, text=True
        ).stderr

    def __enter__(self):
        # Sockets live here, and their paths must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="slurm.", dir="/tmp"))
        self.testbed("start")
        lines = [line for line in self.testbed("env").splitlines() if line.startswith("export")]
        self.variables = dict(word.split("=", 1) for line in lines for word in shlex.split(line)[1:])
        self.env |= self.variables
        self.wrappers = self.folder / "wrappers"
        self.variables["PATH"] = f"{self.wrappers}{os.pathsep}{self.env['PATH']}"
        self.begin_test()
        return self

    def __exit__(self, *_):
        self.testbed("stop")
        shutil.rmtree(self.folder, ignore_errors=True)

    def testbed(self, action, *arguments):
        return self.call(TESTBED, action, self.folder, *arguments)

    def call(self, *command):
        """Runs a command past the wrappers, and gives its output."""
        done = subprocess.run(
            [*map(str, command)], env=self.env, cwd=self.folder, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def wait_until(self, condition):
        deadline = time.monotonic() + 90
        while not (value := condition()):
            assert time.monotonic() < deadline, f"waited in vain, with these jobs: {self.queue()}"
            time.sleep(0.1)
        return value

    def begin_test(self):
        shutil.rmtree(self.wrappers, ignore_errors=True)
        self.wrappers.mkdir()
        (self.wrappers / "calls").touch()
        for name in COMMANDS:
            real = shlex.quote(shutil.which(name, path=self.env["PATH"]))
            (self.wrappers / name).write_text(WRAPPER.format(name=name, real=real, folder=self.wrappers))
            (self.wrappers / name).chmod(0o755)
        self.earlier_log = len(self.whole_log())
        self.down = set()

    def end_test(self):
        for node in [*self.down]:
            self.node_up(node)
        self.call("scancel", "--me")
        self.wait_until(lambda: not self.queue() and set(self.call("sinfo", "-ho%t").split()) == {"idle"})

    @staticmethod
    def modules(**changes):
        """The cluster as a site file's modules. modules(cm={"nodes": 1}) changes a key."""
        modules = {
            "cm": {"partition": "cm", "nodes": 2, "cores": 4, "memory": "7G"},
            "esb": {"partition": "esb", "nodes": 2, "cores": 2, "memory": "3G", "gpus": 1},
            "dam": {"partition": "dam", "nodes": 2, "cores": 4, "memory": "60G", "gpus": 1},
        }
        return {name: module | changes.get(name, {}) for name, module in modules.items()}

    def queue(self):
        """The jobs that wait, run or are just ending."""
        return [Job(*line.split("|", 4)) for line in self.call("squeue", "-ho%i|%P|%T|%N|%j").splitlines()]

    def whole_log(self):
        return (self.folder / "log/jobcomp.log").read_text().splitlines()

    def job_log(self):
        """Slurm's own record of this test's ended jobs: JobId, JobState, Partition, HetJobId, ..."""
        return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in self.whole_log()[self.earlier_log :]]

    def fill(self, partition):
        """Takes all of a partition with a job named filler, until `free` is given its id or the test ends."""
        options = ["--parsable", "-Jfiller", f"-p{partition}", "-N2", "--exclusive", "-t60", "-o/dev/null"]
        job = self.call("sbatch", *options, "--wrap=exec sleep 3600").strip()
        self.wait_until(lambda: (job, partition, "RUNNING") in [each[:3] for each in self.queue()])
        return job

    def free(self, job):
        self.call("scancel", job)

    def node_down(self, node):
        """Kills a node's daemon and tells the controller. What ran there goes on, as if cut off."""
        self.down.add(node)
        self.testbed("node-down", node)
        self.call("scontrol", "update", f"nodename={node}", "state=down", "reason=test")

    def node_up(self, node):
        self.down.remove(node)
        self.testbed("node-up", node)
        self.wait_until(
            lambda: self.call("sinfo", "-ho%t", "-n", node, "-N").strip() not in ("down", "down*")
        )

    def inject(self, command, script):
        """Bash lines to run before each call of a command, which then goes ahead unless they exit.

        They may call `real "$@"`, and `once [WORD]`, which succeeds only the first time. "" removes them.
        """
        (self.wrappers / "new").write_text(script)
        (self.wrappers / "new").rename(self.wrappers / f"{command}.fault")

    def calls(self, command=None):
        """This test's calls through the wrappers, to one command or to all."""
        lines = [line.split("\t") for line in (self.wrappers / "calls").read_text().splitlines()]
        return [
            Call(name, float(when), job or None, words)
            for name, when, job, *words in lines
            if command in (None, name)
        ]

    def submissions(self):
        return [call for call in self.calls("sbatch") if "--test-only" not in call.arguments]
