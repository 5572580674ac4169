"""Finds and runs the `runahead` binary."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections import deque
from collections.abc import Mapping, Sequence

FLAWED = 1
"""With this exit status a command has done its work, and found a false accept or a failure."""


class RunaheadError(Exception):
    """The binary is missing, or could not do what was asked. The message gives the cause."""


def run(arguments: Sequence[str], environment: Mapping[str, str] | None = None) -> tuple[int, str]:
    """Returns a command's exit status and stdout, or raises its error.

    Its stderr is passed through `sys.stderr`, since a notebook shows nothing else.
    """
    complaints: deque[str] = deque(maxlen=20)
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as output,
        subprocess.Popen(
            [_find(), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, **(environment or {})},
        ) as process,
    ):
        try:
            for line in process.stderr or ():
                sys.stderr.write(line)
                complaints.append(line)
        except BaseException:
            # On this signal the binary stops its own children, and keeps the finished runs.
            process.terminate()
            process.communicate()
            raise
        status = process.wait()
        if status not in (0, FLAWED):
            raise RunaheadError(_cause("".join(complaints)) or f"runahead ended with {status}")
        output.seek(0)
        return status, output.read()


def _find() -> str:
    """Prefers the binary that was installed with this package, which may not be on the PATH."""
    installed = shutil.which("runahead", path=sysconfig.get_path("scripts"))
    if found := installed or shutil.which("runahead"):
        return found
    raise RunaheadError("the binary `runahead` is not on the PATH; `pip install .` builds it")


def _cause(stderr: str) -> str:
    """Returns the last error, without the advice on usage that follows a wrong flag."""
    return f"\n{stderr}".rpartition("\nerror: ")[2].split("\n\nUsage:")[0].strip()
