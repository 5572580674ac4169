"""Real coding agents under `runahead wrap`, each with a scripted model on loopback."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "experiments/wrap"))

from agents import install  # noqa: E402
from loop import isolated  # noqa: E402

RUNAHEAD = str(ROOT / "target/debug/runahead")


@pytest.fixture(scope="module")
def programs():
    can_run = all(map(shutil.which, ["npm", "ip", "unshare"]))
    if not can_run or subprocess.run([RUNAHEAD, "doctor"], capture_output=True).returncode:
        assert os.environ.get("CI") != "true"
        pytest.skip("it needs npm, ip, unshare and a machine that allows the sandbox")
    return install(ROOT / "target/agents", ["claude", "codex"])


def run(program, *arguments):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        figures = isolated(program, Path(folder), *map(str, arguments))
    return figures | {"results": [result.replace(folder, "") for result in figures["results"]]}


def test_reruns_are_served_early_and_the_model_sees_the_same(programs):
    loop = ["--test-seconds", 0.5, "--think", 2.5]
    with ThreadPoolExecutor() as pool:
        runs = [
            [
                pool.submit(run, "loop.py", programs / name, *loop, *way)
                for way in ([], ["--runahead", RUNAHEAD])
            ]
            for name in ("claude", "codex")
        ]
    for alone, wrapped in ([each.result() for each in pair] for pair in runs):
        assert wrapped["results"] == alone["results"]
        assert "test: passed" in wrapped["results"][-1]
        assert (wrapped["status"], wrapped["requests"]) == (0, alone["requests"])
        assert wrapped["served"] >= 2, wrapped["stderr"]


def test_approvals_and_ctrl_c_work_in_a_terminal(programs):
    figures = run("terminal.py", programs / "claude", RUNAHEAD)
    assert (figures["ran_unasked"], figures["status"]) == (False, 0)
    assert "test: failed with 1 sides" in figures["results"][0]
