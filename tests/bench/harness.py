"""Times msaflow and its peers by the method in docs/performance.md."""

import json
import os
import signal
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import h5py

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
DATA = ROOT / os.environ.get("MSAFLOW_TEST_DATA", "../shared/data")
SCRATCH = BUILD / "bench"
CORES = 2
MEMORY_GIB = 8
PEER_SECONDS = 120

JOBS = {}


class Failure(Exception):
    """A program failed or gave a wrong answer, so the job has no ratio."""


def require(condition, message):
    if not condition:
        raise Failure(message)


def job(name, *arguments):
    """Registers a function that takes a Bench and these arguments, and yields rows of the table."""

    def register(function):
        JOBS[name] = lambda bench: function(bench, *arguments)
        return function

    return register


@dataclass
class Run:
    seconds: float
    peak_bytes: float = 0
    finished: bool = True  # If not, `seconds` is a lower bound.


@dataclass
class Row:
    title: str
    ours: str
    other: str
    ratio: str
    target: str
    met: bool


def speed_row(title, ours, name, other, target):
    """The other's time over ours, which should be at least `target`."""
    ratio = other.seconds / ours.seconds
    over = "" if other.finished else "over "
    theirs = f"{name}: {over}{other.seconds:.3g} s"
    return Row(title, f"{ours.seconds:.3g} s", theirs, f"{over}{ratio:.2f}×", f"≥ {target}×", ratio >= target)


def bounded_row(title, ours, name, other, limit, unit="s"):
    """Our figure over the other, which should be at most `limit`."""
    ratio = ours / other
    theirs = f"{name}: {other:.3g} {unit}"
    return Row(title, f"{ours:.3g} {unit}", theirs, f"{ratio:.2f}×", f"≤ {limit}×", ratio <= limit)


def remove(*paths):
    subprocess.run(["chmod", "-fR", "u+w", *paths], check=False)
    subprocess.run(["rm", "-rf", *paths], check=True)


def timed(command, folder, environment=None):
    """Runs a command, with its output in folder/output. The peak is that of its largest process."""
    # Otherwise a program that syncs its own files would also pay for what was written before it.
    os.sync()
    with open(folder / "output", "w") as output:
        start = time.perf_counter()
        # A child's peak memory starts at its parent's, so a small parent has to take the reading.
        process = subprocess.run(
            ["time", "--format=%M", "--output=peak", *map(str, command)],
            cwd=folder,
            env=os.environ | (environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
        )
        seconds = time.perf_counter() - start
    require(process.returncode == 0, f"{command[0]} failed: {process.stderr[-2000:]}")
    return Run(seconds, 1024 * int((folder / "peak").read_text()))


def read_labels(path):
    with h5py.File(path) as file:
        return file["labels"][...].ravel()


class Flow:
    """A workflow of one stage, in a folder of its own."""

    def __init__(self, folder, stage):
        self.folder = folder
        folder.mkdir()
        site = {"scheduler": "local", "modules": {"node": {"cores": CORES, "memory": f"{MEMORY_GIB}G"}}}
        (folder / "site.yaml").write_text(json.dumps(site))
        (folder / "flow.yaml").write_text(json.dumps({"stages": {"job": stage}}, default=str))

    def call(self, *arguments):
        return timed([BUILD / "bin/msaflow", *arguments], self.folder, {"MSAFLOW_SITE": "site.yaml"})

    def json(self, *arguments):
        self.call(*arguments, "--json")
        return json.loads((self.folder / "output").read_text())

    def afresh(self, command):
        remove(self.folder / "msaflow-work")
        return self.call(command, "flow.yaml")

    def run(self):
        return self.afresh("run")

    def run_task(self):
        """Runs the workflow, and gives the time of its task alone."""
        self.run()
        return Run(self.results()[0]["seconds"])

    def results(self):
        return self.json("results", "job")

    def output(self, name):
        return self.results()[0]["outputs"][name]


class Peer:
    """A function of peers.py with one library, in a process of its own."""

    def __init__(self, folder, function, library, **arguments):
        self.name = library
        self.result = folder / f"{function}-{library}"
        self.arguments = [function, library, json.dumps(arguments | {"result": self.result}, default=str)]

    def run(self, limit=PEER_SECONDS):
        self.result.unlink(missing_ok=True)
        os.sync()
        script = Path(__file__).with_name("peers.py")
        command = [sys.executable, script, str(limit), str(MEMORY_GIB << 30), *self.arguments]
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode == -signal.SIGALRM:
            return Run(limit, finished=False)
        require(process.returncode == 0, f"{self.name} failed: {process.stderr[-2000:]}")
        return Run(**json.loads(process.stdout.splitlines()[-1]))


class Bench:
    """One job's folder, and the ways to compare programs in it."""

    def __init__(self, folder, repeats):
        self.folder = folder
        self.repeats = repeats
        self.flows = 0
        folder.mkdir(parents=True)

    def flow(self, stage):
        self.flows += 1
        return Flow(self.folder / f"flow-{self.flows}", stage)

    def peer(self, function, library, **arguments):
        return Peer(self.folder, function, library, **arguments)

    def medians(self, *contenders, first=None):
        """Calls the contenders in turn, round after round. `first` is a run that the last one has had."""
        runs = [[] for _ in contenders[1:]] + [[first] if first else []]
        for _ in range(self.repeats):
            for contender, own in zip(contenders, runs, strict=True):
                if len(own) < self.repeats and all(run.finished for run in own):
                    own.append(contender())
        return [
            Run(
                statistics.median(run.seconds for run in own),
                statistics.median(run.peak_bytes for run in own),
                all(run.finished for run in own),
            )
            for own in runs
        ]

    def against_fastest(self, flow, peers, limit=PEER_SECONDS, acceptable=lambda peer: True):
        """Gives our run, the fastest peer with an acceptable answer, and that peer's run.

        A peer is stopped once another has beaten it.
        """
        trials = []
        for peer in peers:
            run = peer.run(limit)
            if not run.finished or acceptable(peer):
                trials.append((peer, run))
                limit = run.seconds if run.finished else limit
        require(trials, "no peer gave an acceptable answer")
        peer, first = min(trials, key=lambda trial: (not trial[1].finished, trial[1].seconds))
        ours, theirs = self.medians(flow.run, peer.run, first=first)
        return ours, peer, theirs

    def threads(self, title, stage, check):
        flows = [self.flow(stage | {"resources": {"cores": cores}}) for cores in (2, 1)]
        two, one = self.medians(*(flow.run_task for flow in flows))
        for flow in flows:
            check(flow)
        return speed_row(f"{title}, two threads", two, "one thread", one, 1.7)

    def growth(self, title, small, large, limit=12):
        """Time and memory of a job against those of one with a tenth of the input."""
        before, after = self.medians(small, large)
        return [
            bounded_row(f"{title}: time", after.seconds, "a tenth", before.seconds, limit),
            bounded_row(
                f"{title}: memory", after.peak_bytes / 1e6, "a tenth", before.peak_bytes / 1e6, limit, "MB"
            ),
        ]
