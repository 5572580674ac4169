"""Has a real agent mend a scripted project, and prints as JSON what its model saw.

It must be started in private namespaces, as `isolated` does.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from agents import AGENTS, Agent
from scripted_model import Call, ScriptedModel, Turn

# It keeps a core busy for the given time, so a busy machine does not change its length much.
CHECK = """import sys, time

{load}
while time.process_time() < {seconds}:
    sum(range(10_000))
print(*range(9), sep="\\n")
print("{name}:", "passed" if SIDES == 4 else f"failed with {{SIDES}} sides")
sys.exit(SIDES != 4)
"""

TEST = "python3 -m unittest test"
TYPE_CHECK = "python3 types_check.py"

# Codex adds these to each result.
VARYING = re.compile(r"^(Chunk ID|Wall time): .*\n", re.MULTILINE)


def script(name: str, agent: Agent, project: Path, think: float) -> list[Turn]:
    """`reruns` edits and tests in turns of their own, with another `tail` each time. `same` does
    so with no pipe, and `together` has an edit, a type check and a test in each turn."""

    def run(program: str, lines: int) -> Call:
        return agent.run(program if name == "same" else f"{program} 2>&1 | tail -{lines}")

    source = str(project / "shapes.py")
    turns = [Turn([agent.read(source)], 0.2), Turn([run(TEST, 5)], 0.2)]
    if name == "together":
        turns.append(Turn([run(TYPE_CHECK, 5)], 0.2))
    for sides in (1, 2, 3):
        edit = agent.edit(source, f"SIDES = {sides}", f"SIDES = {sides + 1}")
        if name == "together":
            turns.append(Turn([edit, run(TYPE_CHECK, sides), run(TEST, sides)], think))
        else:
            # Python would miss an edit that came in the same second as the one before.
            turns += [Turn([edit], 1), Turn([run(TEST, sides)], think)]
    return turns


def start_toolahead(program: str, project: Path, variables: dict[str, str]) -> None:
    """Follows its quick start for Claude Code. It refuses to allow a line with a pipe."""
    for step in [
        ["init", "--agent", "claude", "--project", "."],
        ["allow", TEST, "--project", "."],
    ]:
        subprocess.run([program, *step], cwd=project, env=variables, check=True, stdout=sys.stderr)
    serve = [program, "serve", "--workspace", ".", "--upstream", variables["ANTHROPIC_BASE_URL"]]
    subprocess.Popen(serve, cwd=project, env=variables, stdout=sys.stderr)
    variables["ANTHROPIC_BASE_URL"] = "http://127.0.0.1:4242"
    time.sleep(2)


def prepare(folder: Path, program: Path, url: str, seconds: float) -> tuple[Path, dict[str, str]]:
    """Makes a fresh home and project, and returns the project and the agent's whole environment."""
    agent = AGENTS[program.name]
    home, project = folder / "home", folder / "project"
    for fresh in (home, project, folder / "out"):
        shutil.rmtree(fresh, ignore_errors=True)
    project.mkdir(parents=True)
    home.mkdir()
    (project / "shapes.py").write_text("SIDES = 1\n")
    # A test imports the code, which writes its bytecode, while a type checker only reads it.
    loads = {"test": "from shapes import SIDES", "types_check": "exec(open('shapes.py').read())"}
    for name, load in loads.items():
        (project / f"{name}.py").write_text(CHECK.format(name=name, load=load, seconds=seconds))
    subprocess.run(["git", "init", "--quiet"], cwd=project, check=True)
    for name, text in agent.settings.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(text.replace("URL/", f"{url}/"))
    variables = {name: value.replace("URL", url) for name, value in agent.variables.items()}
    variables["PATH"] = f"{program.parent}:/usr/bin:/bin"
    return project, variables | {"HOME": str(home), "SHELL": "/bin/bash", "LANG": "C.UTF-8"}


def isolated(program: str, folder: Path, *arguments: str) -> dict[str, Any]:
    """Runs one of these scripts with a loopback-only network and a /tmp of its own."""
    (folder / "tmp").mkdir(parents=True, exist_ok=True)
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    unshare += [] if os.geteuid() == 0 else ["--map-root-user"]
    enter = 'ip link set lo up && mount --bind "$0/tmp" /tmp && "$@"'
    inside = [sys.executable, str(Path(__file__).with_name(program)), str(folder), *arguments]
    command = [*unshare, "sh", "-c", enter, str(folder), *inside]
    result: dict[str, Any] = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("program", type=Path, help="the agent, in node_modules/.bin")
    parser.add_argument("--script", choices=["reruns", "same", "together"], default="reruns")
    parser.add_argument("--runahead", help="the binary; without it, the agent runs alone")
    parser.add_argument("--toolahead", help="the program to use in its place")
    parser.add_argument("--test-seconds", type=float, default=3)
    parser.add_argument("--think", type=float, default=5)
    parser.add_argument("--arguments", type=shlex.split, help="in place of the agent's usual ones")
    options = parser.parse_args()
    agent, out = AGENTS[options.program.name], options.folder / "out"
    model = ScriptedModel(script(options.script, agent, options.folder / "project", options.think))
    url = f"http://127.0.0.1:{model.server_port}"
    project, variables = prepare(options.folder, options.program, url, options.test_seconds)
    if options.toolahead:
        start_toolahead(options.toolahead, project, variables)
    wrap = [options.runahead, "wrap", "--out", out, "--"] if options.runahead else []
    started = time.monotonic()
    command = [*wrap, options.program, *(options.arguments or agent.arguments)]
    done = subprocess.run(
        command, cwd=project, env=variables, capture_output=True, text=True, timeout=180
    )
    seconds = time.monotonic() - started
    summary = json.loads((out / "summary.json").read_text()) if wrap else {}
    figures = {"seconds": seconds, "waits": model.waits, "requests": model.requests}
    results = [VARYING.sub("", result) for result in model.results]
    ending = {"status": done.returncode, "stderr": done.stderr, "results": results}
    print(json.dumps(figures | ending | {"served": summary.get("calls_reused", 0)}))


if __name__ == "__main__":
    main()
