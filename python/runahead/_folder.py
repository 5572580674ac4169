"""Reads a run folder as a summary, and as pandas frames of runs, turns and decisions."""

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from runahead import _binary
from runahead._drafter_protocol import Json, read_call
from runahead.drafter import Call

if TYPE_CHECKING:
    from pandas import DataFrame

Path = str | os.PathLike[str]

# These columns can have gaps, for which pandas would make floats or objects of them.
TYPES = {
    **dict.fromkeys(["trial", "fold", "turn", "rank", "step", "speculation", "forked_on"], "Int64"),
    "success": "boolean",
}


class Replay:
    """The results in a run folder. `runahead.load` and `runahead.replay` return one."""

    def __init__(self, recount: Json) -> None:
        self._rows: Mapping[str, list[Json]] = recount.pop("rows")
        self.summary: Mapping[str, Any] = recount
        """The fields of summary.json, recounted from the audit log."""

    def __repr__(self) -> str:
        runs, speedup = self.summary["trajectories"], self.summary["speedup"]
        label = "estimated speedup" if self.summary["estimate"] else "speedup"
        return f"<Replay of {runs} runs, {label} {speedup and round(speedup, 3)}>"

    @cached_property
    def runs(self) -> "DataFrame":
        """A row for each run, with its task, its fold, its speedup and its own sums."""
        return _frame(
            self._rows["runs"], first="run task fold speedup serial_seconds speculative_seconds"
        )

    @cached_property
    def turns(self) -> "DataFrame":
        """A row for each turn of the actor or of a user, with the guesses and the time saved."""
        rows = (
            row | {"calls": _calls(row["calls"]), "guesses": tuple(map(_calls, row["guesses"]))}
            for row in self._rows["turns"]
        )
        return _frame(rows, first="run task speaker turn calls guesses rank", diverged="boolean")

    @cached_property
    def decisions(self) -> "DataFrame":
        """A row for each accept, reject and native call, with its reason and evidence."""
        rows = (
            row | {"call": read_call(row["call"]), "tool": row["call"]["function_name"]}
            for row in self._rows["decisions"]
        )
        return _frame(rows, first="run task turn step decision tool call reason verdict")


def load(folder: Path) -> Replay:
    """Reads a run folder. It warns if the folder is damaged, or has a failure or a false accept."""
    status, text = _binary.run(["audit", "--json", "--rows", "--", os.fspath(folder)])
    recount = json.loads(text)
    if status == _binary.FLAWED:
        flaws = [f"{name} is {recount[name]}" for name in ("failures", "false_accepts")]
        if not recount["matches_summary"]:
            flaws = ["it is unfinished or damaged"]
        warnings.warn(f"{os.fspath(folder)}: {', and '.join(flaws)}", stacklevel=2)
    return Replay(recount)


def _calls(calls: Iterable[Json]) -> tuple[Call, ...]:
    return tuple(map(read_call, calls))


def _frame(rows: Iterable[Json], first: str, **own_types: str) -> "DataFrame":
    """Makes a frame that begins with the columns in `first`, since a notebook shows only a few."""
    try:
        import pandas
    except ImportError as error:
        raise ImportError("frames need pandas, which the extra `runahead[pandas]` has") from error
    frame = pandas.DataFrame(list(rows))
    frame = frame.reindex(columns=list(dict.fromkeys([*first.split(), *frame.columns])))
    return frame.astype({name: kind for name, kind in (TYPES | own_types).items() if name in frame})
