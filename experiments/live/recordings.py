"""Recorded runs as ATIF, split into those to train on and those to test."""

import json
import subprocess
import sys
from pathlib import Path
from random import Random
from typing import Any

Json = dict[str, Any]


def read(path: Path) -> Json:
    log: Json = json.loads(path.read_text(encoding="utf-8"))
    return log


def about(log: Json) -> Json:
    fields: Json = log["extra"]["runahead"]
    return fields


def agent_steps(log: Json) -> list[Json]:
    return [step for step in log["steps"] if step["source"] == "agent"]


def rewrite(folder: Path, kind: str) -> None:
    """Turns the silent recordings under `folder` into those of a kind of model.

    The kind "prose" says something beside about half of its calls, and the kind "reasoning"
    reasons before every turn. The calls and the latencies stay as recorded.
    """
    for path in folder.glob("*/*.json"):
        log, random = read(path), Random(path.stem)
        for number, step in enumerate(agent_steps(log)):
            if kind == "prose" and random.random() < 0.5:
                step["message"] = step["message"] or f"I will now take step {number}."
            elif kind == "reasoning":
                step["reasoning_content"] = f"Step {number} comes next."
        path.write_text(json.dumps(log), encoding="utf-8")


def split(runahead: str, source: str, folder: Path) -> None:
    """Converts the logs into test/ and train/. A fifth of the tasks are held out."""
    subprocess.run(
        [runahead, "convert", source, "--out", folder / "all"], stdout=sys.stderr, check=True
    )
    logs = {path: about(read(path)) for path in sorted((folder / "all").iterdir())}
    held_out = sorted({fields["task"] for fields in logs.values()})[::5]
    for path, fields in logs.items():
        if not fields["ended_at_limit"]:
            part = folder / ("test" if fields["task"] in held_out else "train")
            part.mkdir(exist_ok=True)
            path.rename(part / path.name)
