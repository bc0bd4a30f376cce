"""Fixtures for the end-to-end tests, which run the built programs as users do."""

import json
import os
import subprocess
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("MSAFLOW_BUILD", "build")
DATA = ROOT / os.environ.get("MSAFLOW_TEST_DATA", "../shared/data")


@pytest.fixture
def data():
    """The folder of real datasets, which are not part of the project."""
    if not DATA.is_dir():
        pytest.skip("no real datasets: set MSAFLOW_TEST_DATA")
    return DATA.resolve()


class Project:
    """A folder with a workflow, flow.yaml, in which msaflow is called."""

    def __init__(self, folder):
        self.folder = folder
        self.program = str(BUILD / "bin/msaflow")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("MSAFLOW_")}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def start(self, *arguments):
        return subprocess.Popen(
            [self.program, *map(str, arguments)],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="surrogateescape",
        )

    def call(self, *arguments, status=0):
        process = self.start(*arguments)
        try:
            stdout, stderr = process.communicate(timeout=300)
        finally:
            process.kill()
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def json(self, *arguments, status=0):
        return json.loads(self.call(*arguments, "--json", status=status).stdout)

    def run(self, workflow=None, *arguments, status=0):
        """Runs flow.yaml, after replacing it if a text is given."""
        if workflow is not None:
            self.write("flow.yaml", workflow)
        return self.call("run", "flow.yaml", *arguments, status=status)

    def results(self, stage):
        return self.json("results", stage)

    def stage(self, uses, inputs=None, values=None, *, status=0, env=None):
        """Runs one built-in stage through a workflow. Gives its row of results, or its error text."""
        self.env.update(env or {})
        stage = {"uses": uses, "in": inputs or {}, "with": values or {}}
        outcome = self.run(json.dumps({"stages": {"only": stage}}, default=str), status=status)
        return outcome.stderr if status else self.results("only")[0]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
