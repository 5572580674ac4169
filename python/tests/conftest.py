import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def _built_binary() -> Iterator[None]:
    """Puts this checkout's binary and package, and this interpreter, in reach of subprocesses."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{ROOT}/target/debug:{Path(sys.executable).parent}", prepend=":")
        patch.setenv("PYTHONPATH", str(ROOT / "python"))
        yield


@pytest.fixture(scope="module")
def library_logs(_built_binary: None, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Four scripted runs, each of a user's turn and four turns of the actor."""
    script = [sys.executable, os.fspath(ROOT / "python/examples/library_logs.py")]
    path = tmp_path_factory.mktemp("logs") / "logs.jsonl"
    path.write_bytes(b"".join(subprocess.check_output(script).splitlines(keepends=True)[:4]))
    return path
