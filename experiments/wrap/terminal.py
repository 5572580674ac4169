"""Drives Claude Code under `runahead wrap` in a terminal, through approvals and Ctrl-C.

It takes a folder, Claude Code and runahead, and must be started by `loop.isolated`.
"""

import json
import os
import pty
import re
import select
import sys
import time
from contextlib import suppress
from pathlib import Path

from agents import AGENTS, TASK
from loop import prepare
from scripted_model import ScriptedModel, Turn

CONTROLS = re.compile(r"\x1b\[[0-9;?<>=]*[a-zA-Z]|\s")


class Terminal:
    def __init__(self, command: list[str], project: Path, variables: dict[str, str]) -> None:
        self.pid, self.descriptor = pty.fork()
        if self.pid == 0:
            os.chdir(project)
            os.execve(command[0], command, variables | {"TERM": "xterm"})
        self.screen = ""

    def wait_for(self, text: str) -> None:
        """Spaces are not compared, since the agent often moves the cursor in their place."""
        deadline = time.monotonic() + 60
        while text.replace(" ", "") not in CONTROLS.sub("", self.screen):
            if time.monotonic() > deadline:
                sys.exit(f"{text!r} did not appear in {CONTROLS.sub(' ', self.screen)[-2000:]!r}")
            if select.select([self.descriptor], [], [], 0.1)[0]:
                with suppress(OSError):
                    self.screen += os.read(self.descriptor, 65536).decode(errors="replace")

    def press(self, keys: bytes) -> None:
        time.sleep(1)
        self.screen = ""
        os.write(self.descriptor, keys)


def main() -> None:
    folder, program, runahead = map(Path, sys.argv[1:])
    agent, endless = (
        AGENTS["claude"],
        'python3 -c \'open("started", "w"); import signal; signal.pause()\'',
    )
    model = ScriptedModel([Turn([agent.run(line)], 0) for line in ("python3 test.py", endless)])
    project, variables = prepare(folder, program, f"http://127.0.0.1:{model.server_port}", 0)
    answers = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [variables["ANTHROPIC_API_KEY"]]},
        "projects": {str(project): {"hasTrustDialogAccepted": True}},
    }
    (folder / "home/.claude.json").write_text(json.dumps(answers))
    command = [str(runahead), "wrap", "--", str(program), "--permission-mode", "default", TASK]
    terminal = Terminal(command, project, variables)

    terminal.wait_for("Do you want to proceed?")
    ran_unasked = (project / "__pycache__").exists()
    terminal.press(b"\r")
    terminal.wait_for("signal.pause")
    terminal.wait_for("Do you want to proceed?")
    terminal.press(b"\r")
    while not (project / "started").exists():
        time.sleep(0.1)
    terminal.press(b"\x03")
    terminal.wait_for("Interrupted")
    terminal.press(b"\x03")
    terminal.wait_for("again to exit")
    os.write(terminal.descriptor, b"\x03")
    terminal.wait_for("commands were served early")
    status = os.waitstatus_to_exitcode(os.waitpid(terminal.pid, 0)[1])
    print(json.dumps({"ran_unasked": ran_unasked, "results": model.results, "status": status}))


if __name__ == "__main__":
    main()
