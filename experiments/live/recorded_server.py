"""A Chat Completions server on loopback that answers by prompt from recorded runs.

Each run has a base URL of its own. A history with its calls gets the next recorded turn after
its recorded latency. Any other history gets a turn drawn from the decoys, as in a replay.
"""

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from threading import Thread
from typing import Any

from recordings import Json


def agent_steps(log: Json) -> list[Json]:
    return [step for step in log["steps"] if step["source"] == "agent"]


def calls_of(step: Json) -> list[tuple[str, Any]]:
    return [(call["function_name"], call["arguments"]) for call in step.get("tool_calls", [])]


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, runs: dict[str, Json], decoys: list[Json]):
        super().__init__(("127.0.0.1", 0), Handler)
        self.runs = {name: agent_steps(log) for name, log in runs.items()}
        self.decoys = [step for log in decoys for step in agent_steps(log)]
        self.received: defaultdict[tuple[str, str], set[bytes]] = defaultdict(set)

    def url(self, arm: str, run: str) -> str:
        return f"http://127.0.0.1:{self.server_port}/{arm}/{run}/v1"

    def answer(self, run: str, body: bytes) -> Json:
        turns = [it for it in json.loads(body)["messages"] if it["role"] == "assistant"]
        functions = [[call["function"] for call in it.get("tool_calls", [])] for it in turns]
        history = [[(it["name"], json.loads(it["arguments"])) for it in turn] for turn in functions]
        steps = self.runs[run]
        if len(history) < len(steps) and history == [calls_of(it) for it in steps[: len(history)]]:
            return steps[len(history)]
        return Random(body).choice(self.decoys)


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        began = time.monotonic()
        body = self.rfile.read(int(self.headers["content-length"]))
        _, arm, run, *_ = self.path.split("/")
        self.server.received[arm, run].add(hashlib.sha256(body).digest())
        step = self.server.answer(run, body)
        calls: list[Json] = [
            {
                "id": f"call-{time.monotonic_ns()}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for name, arguments in calls_of(step)
        ]
        message = {"role": "assistant", "content": step["message"] or None}
        message |= {"tool_calls": calls} if calls else {}
        choice = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
        if json.loads(body).get("stream"):
            for index, call in enumerate(calls):
                call["index"] = index
            chunk = json.dumps({"choices": [{**choice, "delta": message}]})
            kind, text = "text/event-stream", f"data: {chunk}\n\ndata: [DONE]\n\n"
        else:
            kind, text = (
                "application/json",
                json.dumps({"choices": [{**choice, "message": message}]}),
            )
        time.sleep(max(0, began + step["extra"]["model_seconds"] - time.monotonic()))
        # The client of a cancelled lookahead has gone.
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header("content-type", kind)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def serving(runs: dict[str, Json], decoys: list[Json]) -> Iterator[Server]:
    with Server(runs, decoys) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
