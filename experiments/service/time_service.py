"""Print, as CSV, what `runahead serve` saves mini-swe-agent, and what `runahead sh` adds to a miss.

A scripted loopback model mends a scripted project, whose tests keep a core busy.
Needs `runahead` and `mini` on PATH. Fails if any observation differs between the environments.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

SOURCE = "def area(w, h):\n    return w + h\n\n\ndef border(w, h):\n    return w + h\n"
TESTS = """import hashlib, sys, tempfile
import shapes

with tempfile.TemporaryFile() as file:
    file.write(hashlib.pbkdf2_hmac("sha256", b"slow", b"suite", {rounds}))
expected = {{"area": 12, "border": 14}}
wrong = [name for name in expected if getattr(shapes, name)(3, 4) != expected[name]]
print("failed:", wrong, file=sys.stderr) if wrong else print("all passed")
sys.exit(len(wrong))
"""
COMMANDS = [
    "cat shapes.py",
    "python3 tests.py",
    "sed -i '2s/+/*/' shapes.py",
    "python3 tests.py",
    "sed -i '6s/w + h/2 * w + h/' shapes.py",
    "python3 tests.py",
    "no-such-program",
    "sed -i '6s/+ h/+ 2 * h/' shapes.py",
    "python3 tests.py",
    "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; cat shapes.py",
]
OFFLINE = {
    "MSWEA_CONFIGURED": "true",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_API_KEY": "none",
}


class Model(HTTPServer):
    def __init__(self, latency: float) -> None:
        super().__init__(("127.0.0.1", 0), Turn)
        self.latency = latency
        self.observations: list[str] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Turn(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        seen = [message["content"] for message in messages if message["role"] == "tool"]
        self.server.observations = seen
        function = {"name": "bash", "arguments": json.dumps({"command": COMMANDS[len(seen)]})}
        call = {"id": f"call_{len(seen)}", "type": "function", "function": function}
        message = {"role": "assistant", "content": "Next step.", "tool_calls": [call]}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        time.sleep(self.server.latency)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def run_mini(home: Path, environment: str, latency: float, rounds: int) -> tuple[float, list[str]]:
    """The whole process is timed, with the start and the end of its service."""
    workspace, model = Path(tempfile.mkdtemp(dir=home)), Model(latency)
    (workspace / "shapes.py").write_text(SOURCE)
    (workspace / "tests.py").write_text(TESTS.format(rounds=rounds))
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), **OFFLINE}
    variables["PYTHONPATH"] = str(Path(__file__).parents[2] / "python")
    variables["OPENAI_API_BASE"] = f"http://127.0.0.1:{model.server_port}/v1"
    mini = ["mini", "--model", "openai/scripted", "--task", "Mend it.", "--yolo"]
    mini += ["--exit-immediately", "--environment-class", environment]
    started = time.monotonic()
    done = subprocess.run(mini, cwd=workspace, env=variables, input=b"", capture_output=True)
    if done.returncode:
        sys.exit((done.stdout + done.stderr).decode(errors="replace"))
    return time.monotonic() - started, model.observations


def milliseconds(*command: str, cwd: Path) -> float:
    started = time.perf_counter()
    subprocess.run(command, cwd=cwd, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    return (time.perf_counter() - started) * 1000


def miss_cost(workspace: Path, count: int, pause: float) -> float:
    """Returns the median milliseconds that `runahead sh` adds. The shells alternate in order."""
    out = tempfile.mkdtemp(dir=workspace.parent)
    serve = ["runahead", "serve", "--workspace", str(workspace), "--out", out]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as service:
        if not (service.stdout and service.stdout.readline()):
            sys.exit("runahead serve did not start")
        differences = []
        for number in range(count):
            times = {}
            for shell in [("runahead", "sh"), ("bash",)][:: 1 if number % 2 else -1]:
                time.sleep(pause)
                times[shell[0]] = milliseconds(*shell, "-c", f"echo {number}", cwd=workspace)
            differences.append(times["runahead"] - times["bash"])
        service.terminate()
    return statistics.median(differences)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, default=4, help="the model's seconds a turn")
    parser.add_argument(
        "--rounds", type=int, default=8_000_000, help="the tests' rounds of hashing"
    )
    parser.add_argument("--misses", type=int, default=100, help="how many misses are timed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (own, expected), (ours, observations) = (
            run_mini(home, environment, options.latency, options.rounds)
            for environment in ("local", "runahead.minisweagent.Environment")
        )
        if observations != expected:
            sys.exit(f"the observations differ:\n{expected}\n{observations}")
        (summary,) = (json.loads(file.read_text()) for file in home.glob(".local/**/summary.json"))
        (home / "misses").mkdir()
        rows = [
            ("mini-swe-agent in its own environment", own, "s"),
            ("mini-swe-agent in ours", ours, "s"),
            ("speedup", own / ours, "ratio"),
            ("same observations", len(observations), "count"),
            ("calls that ran early", summary["calls_reused"], "count"),
            (
                "added to a miss in a row of them",
                miss_cost(home / "misses", options.misses, 0),
                "ms",
            ),
            (
                "added to a miss after a pause",
                miss_cost(home / "misses", options.misses, 0.1),
                "ms",
            ),
        ]
    print(
        "case,value,unit", *(f"{case},{value:.4g},{unit}" for case, value, unit in rows), sep="\n"
    )


if __name__ == "__main__":
    main()
