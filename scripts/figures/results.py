"""Reads and writes the CSV files in results/."""

import csv
from pathlib import Path

from figures import ROOT

Row = dict[str, str]


def names() -> list[str]:
    return sorted(file.stem for file in (ROOT / "results").glob("*.csv"))


def path(name: str) -> Path:
    return ROOT / "results" / f"{name}.csv"


def unfinished(name: str) -> Path:
    """This file exists while a part has only some of its rows, and is committed along with them."""
    return path(name).with_suffix(".unfinished")


def read(name: str) -> list[Row]:
    """A file that does not exist has no rows."""
    if not path(name).exists():
        return []
    with path(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, restval=""))


def write(name: str, rows: list[Row]) -> None:
    """A cell is left blank where a row lacks a column that another row has."""
    columns = list({column: None for row in rows for column in row})
    with path(name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
