"""Runs one part of experiments/all, and remembers how far it got."""

import json
import os
import re
import shlex
import shutil
import subprocess
from functools import cached_property
from pathlib import Path

from figures import ROOT, FigureError, results
from figures.origin import code_of, commit_here, recorded
from figures.parts import INPUTS, Part
from figures.results import Row

FOLDERS = ROOT / "target/experiments"


class Measurement:
    """Measures parts with the code that is checked out."""

    def __init__(self, corpus: Path, inputs: dict[str, Path]) -> None:
        self.corpus, self.inputs = corpus, inputs
        if not (code := code_of(commit_here().removesuffix("-dirty"))):
            raise FigureError("this is no git checkout, so the results could name no commit")
        self.code = code
        # Other code has another folder, so that its runs are never taken for this code's.
        self.runs = FOLDERS / "all" / code

    def is_current(self, rows: list[Row]) -> bool:
        return {code_of(commit) for commit in recorded(rows, "commit")} == {self.code}

    def is_done(self, part: Part) -> bool:
        """A part that was interrupted may have written some of its rows already."""
        is_finished = not results.unfinished(part.name).exists()
        return is_finished and self.is_current(results.read(part.name))

    def run(self, part: Part) -> None:
        if code_of(commit_here()) != self.code:
            raise FigureError("files outside results/ have changed; commit them, and start again")
        if not self.corpus.exists():
            execute(["scripts/download-recordings", str(self.corpus)])
        for name in part.unpublished:
            if not (self.corpus / name).exists():
                raise FigureError(f"it needs {self.corpus / name}, which cannot be downloaded")
        variables = {"RUNAHEAD": self._binary, "RUNAHEAD_RUNS": str(self.runs)}
        variables["PATH"] = f"{ROOT}/.venv/bin:{os.environ['PATH']}"
        command = self._words(part.command)
        if command[0].endswith(".toml"):
            command = [self._binary, "experiment", *command, "--runs", str(self.runs)]
        self._begin(part)
        execute(command, variables)
        if not self.is_current(results.read(part.name)):
            raise FigureError(f"not every row of results/{part.name}.csv names the present commit")
        results.unfinished(part.name).unlink()

    def _begin(self, part: Part) -> None:
        table = results.path(part.name)
        if part.appends and table.exists() and not self.is_current(results.read(part.name)):
            table.write_text(table.read_text().partition("\n")[0] + "\n")
        # A case names a dirty commit if a file was edited while its part was running.
        for record in list((self.runs / part.name).glob("*/experiment.json")):
            if not self.is_current(json.loads(record.read_text())["origins"]):
                shutil.rmtree(record.parent)
        self.runs.mkdir(parents=True, exist_ok=True)
        results.unfinished(part.name).touch()

    @cached_property
    def _binary(self) -> str:
        """Builds runahead and the Python environment, the first time that a part needs them."""
        execute(["scripts/python-env"])
        if given := os.environ.get("RUNAHEAD"):
            return os.path.abspath(shutil.which(given) or given)
        execute(["cargo", "build", "--quiet", "--release", "--locked", "-p", "runahead"])
        return str(ROOT / "target/release/runahead")

    def _words(self, command: str, **known: Path) -> list[str]:
        def place(name: re.Match[str]) -> str:
            return str((known | {"corpus": self.corpus}).get(name[1]) or self._prepared(name[1]))

        return [re.sub(r"\{([\w-]+)\}", place, word) for word in command.split()]

    def _prepared(self, name: str) -> Path:
        """Returns the folder of an input, which is made unless it is there and complete."""
        folder = self.inputs.get(name, FOLDERS / f"{name}-inputs")
        unfinished = folder.with_name(f"{folder.name}.unfinished")
        if folder.exists() and not unfinished.exists():
            return folder
        if folder.exists() and not INPUTS[name].can_resume:
            shutil.rmtree(folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        unfinished.touch()
        execute(self._words(INPUTS[name].command, folder=folder))
        unfinished.unlink()
        return folder


def execute(command: list[str], variables: dict[str, str] | None = None) -> None:
    print("+", shlex.join(command), flush=True)
    try:
        status = subprocess.call(command, cwd=ROOT, env=os.environ | (variables or {}))
    except OSError as error:
        raise FigureError(str(error)) from None
    if status:
        raise FigureError(f"{command[0]} ended with status {status}")
