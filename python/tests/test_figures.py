"""scripts/check-figures, scripts/record-results and experiments/all, each in a copy of its own."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

TABLES = """
from figures.registry import DEFINITIONS, render, table


@table("times")
def some_times(rows):
    return rows.table({"case": "{case}", "speedup": "{serial/early:.2f}×"})
"""
PAGE = """# Figures

<!-- table: some-times -->
| case | speedup |
|---|---|
| a | 1.50× |

```
| an example |
```
"""
PARTS = """
INPUTS = {"project": Input("experiments/prepare {folder}")}
PARTS = [
    Part("times", 1, "experiments/measure {project}"),
    Part("private", 1, "experiments/measure {corpus}", unpublished=("secret",)),
]
"""
# It notes its run folder, and fails after writing its results if the project says so.
MEASURE = """#!/bin/sh
echo "$RUNAHEAD_RUNS" >>calls
scripts/record-results times printf 'case,serial,early\\na,3,2\\n' && ! test -e "$1/fail"
"""


class Checkout:
    """A repository with the real scripts, and one table, one results file and two parts."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        shutil.copytree(ROOT / "scripts", folder / "scripts")
        self.write("experiments/all", (ROOT / "experiments/all").read_text())
        self.write("experiments/measure", MEASURE)
        self.write("experiments/prepare", '#!/bin/sh\nmkdir "$1"\n')
        self.write("scripts/python-env", "#!/bin/sh\n")
        self.write("scripts/figures/tables/__init__.py", TABLES)
        self.write("scripts/figures/parts.py", self.read("scripts/figures/parts.py") + PARTS)
        self.write(".gitignore", "__pycache__\n/target\n/calls\n")
        self.write("README.md", "")
        self.write("docs/figures.md", PAGE)
        self.write("results/times.csv", "case,serial,early\na,3,2\n")
        self.run("git", "init", "--quiet")
        self.commit()

    def write(self, name: str, text: str) -> None:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
        path.chmod(0o755)

    def read(self, name: str) -> str:
        return (self.folder / name).read_text(encoding="utf-8")

    def run(self, *command: str, status: int = 0) -> str:
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        variables = {"PATH": path, "RUNAHEAD": "true"}
        done = subprocess.run(
            command, cwd=self.folder, env=variables, capture_output=True, encoding="utf-8"
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    def commit(self) -> str:
        self.run("git", "add", "--all")
        self.run("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "a")
        return self.run("git", "rev-parse", "--short=10", "HEAD").strip()

    def record(self, name: str, *flags: str) -> list[dict[str, str]]:
        self.run("scripts/record-results", *flags, name, "printf", r"case,serial,early\na,3,2\n")
        return list(csv.DictReader(self.read(f"results/{name}.csv").splitlines()))

    def measure(self, status: int = 0) -> list[str]:
        """Returns the run folder of each time that the part has run so far."""
        self.run("experiments/all", ".", "--only", "times", status=status)
        return self.read("calls").split()


@pytest.fixture
def checkout(tmp_path: Path) -> Checkout:
    return Checkout(tmp_path)


def test_a_changed_cell_fails_with_a_diff_and_is_written_back(checkout):
    assert checkout.run("scripts/check-figures") == ""
    checkout.write("docs/figures.md", PAGE.replace("1.50", "2.50"))
    assert "-| a | 2.50× |\n+| a | 1.50× |" in checkout.run("scripts/check-figures", status=1)
    checkout.run("scripts/check-figures", "--write")
    assert checkout.read("docs/figures.md") == PAGE


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("results/times.csv", "case,serial,early\na,4,2\n", "+| a | 2.00× |"),
        ("results/times.csv", "case,serial,early\na,3,\n", "+| a | |"),
        ("results/times.csv", "case,serial\na,3\n", "no column `early`"),
        ("results/times.csv", "case,serial,early\na,3,soon\n", "which is no number"),
        ("results/times.csv", "", "+| not measured yet |"),
        ("README.md", "<!-- table: other -->\n", "README.md:2: other: no table of this name"),
        ("README.md", "<!-- table: some-times -->\n", "README.md differs"),
        ("docs/figures.md", "", "some-times is defined, but no page has"),
        ("docs/figures.md", PAGE + "\n| 3× |\n|---|\n", "figures.md:12: this table has no marker"),
    ],
)
def test_a_page_and_its_results_must_agree(checkout, name, text, complaint):
    checkout.write(name, text)
    assert complaint in checkout.run("scripts/check-figures", status=1)


def test_a_table_without_measurements_is_left_alone(checkout):
    checkout.write("README.md", "| words |\n|---|\n")
    checkout.write("docs/figures.md", PAGE + "\n<!-- table: no measurement -->\n| words |\n|---|\n")
    checkout.run("scripts/check-figures")


def test_one_commit_allows_changes_to_docs_and_results_alone(checkout):
    check = ["scripts/check-figures", "--one-commit"]
    assert "rows that name no commit" in checkout.run(*check, status=1)
    checkout.record("times")
    checkout.write("README.md", "New words.\n")
    checkout.write("docs/more.md", "")
    checkout.commit()
    checkout.record("later")
    checkout.run(*check)
    checkout.write("experiments/prepare", "")
    checkout.record("later")
    assert "-dirty, which is no clean commit" in checkout.run(*check, status=1)
    checkout.commit()
    checkout.record("later")
    assert "2 versions of the code" in checkout.run(*check, status=1)


def test_recorded_rows_name_their_origin(checkout):
    checkout.write("README.md", "New words.\n")
    commit = checkout.commit()
    old, new = checkout.record("times", "--append")
    assert (old["commit"], new["commit"]) == ("", commit)
    assert new["date"].startswith("20")
    assert ", Linux " in new["machine"]


@pytest.mark.parametrize("script", ["echo a; echo 1; false", "echo a", "echo a; echo 1,2"])
def test_a_failed_measurement_keeps_the_old_results(checkout, script):
    before = checkout.read("results/times.csv")
    checkout.run("scripts/record-results", "times", "sh", "-c", script, status=1)
    assert checkout.read("results/times.csv") == before


def test_a_part_runs_again_only_for_other_code_and_then_in_another_folder(checkout):
    (first,) = checkout.measure()
    checkout.write("docs/more.md", "")
    checkout.commit()
    assert checkout.measure() == [first]
    checkout.write("experiments/more", "")
    checkout.commit()
    _, second = checkout.measure()
    assert second != first


def test_a_part_that_failed_after_writing_rows_goes_on_in_the_same_folder(checkout):
    (checkout.folder / "target/experiments/project-inputs").mkdir(parents=True)
    checkout.write("target/experiments/project-inputs/fail", "")
    (first,) = checkout.measure(status=1)
    (checkout.folder / "target/experiments/project-inputs/fail").unlink()
    assert checkout.measure() == [first, first]


def test_a_part_stays_unfinished_when_its_run_folders_are_gone(checkout):
    (checkout.folder / "target/experiments/project-inputs").mkdir(parents=True)
    checkout.write("target/experiments/project-inputs/fail", "")
    checkout.measure(status=1)
    shutil.rmtree(checkout.folder / "target")
    faults = checkout.run("scripts/check-figures", "--one-commit", status=1)
    assert "results/times.csv is unfinished" in faults
    assert len(checkout.measure()) == 2
    checkout.run("scripts/check-figures", "--one-commit")


def test_a_part_needs_its_recordings_and_a_clean_checkout(checkout):
    assert "secret, which cannot be downloaded" in checkout.run("experiments/all", ".", status=1)
    assert len(checkout.read("calls").split()) == 1
    checkout.write("README.md", "New words.\n")
    assert "commit them" in checkout.run("experiments/all", ".", status=1)
