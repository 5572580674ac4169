"""Recorded runs as ATIF, split into those to train on and those to test."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def read(path: Path) -> Json:
    log: Json = json.loads(path.read_text(encoding="utf-8"))
    return log


def about(log: Json) -> Json:
    fields: Json = log["extra"]["runahead"]
    return fields


def split(runahead: str, source: str, folder: Path) -> None:
    """Converts the logs into test/ and train/. A fifth of the tasks are held out."""
    subprocess.run(
        [runahead, "convert", source, "--out", folder / "all"], stdout=sys.stderr, check=True
    )
    logs = {path: about(read(path)) for path in sorted((folder / "all").iterdir())}
    held_out = sorted({it["task"] for it in logs.values()})[::5]
    for path, it in logs.items():
        if not it["ended_at_limit"]:
            part = folder / ("test" if it["task"] in held_out else "train")
            part.mkdir(exist_ok=True)
            path.rename(part / path.name)
