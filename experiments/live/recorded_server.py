"""A Chat Completions and Responses server on loopback that answers by prompt from recorded runs.

Each run has a base URL of its own. A history with the run's calls, prose and reasoning gets the
next recorded turn after its recorded latency. Any other history gets a decoy, which is a turn
drawn from the same training runs as in a replay.

The arm "drafter" is a drafter model instead, of a known accuracy and latency.
"""

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import groupby
from random import Random
from threading import Thread
from typing import Any
from uuid import uuid4

from recordings import Json, agent_steps

DRAFTER_ACCURACY = 0.7
DRAFTER_SECONDS = 0.3


def recorded(step: Json) -> tuple[Any, ...]:
    """Returns what the next prompt holds of a recorded turn: its prose, reasoning and calls."""
    return step["message"], step.get("reasoning_content"), calls_of(step)


def sent(message: Json) -> tuple[Any, ...]:
    """Returns the same three parts of an assistant's message in a request."""
    functions = [call["function"] for call in message.get("tool_calls", [])]
    calls = [(function["name"], json.loads(function["arguments"])) for function in functions]
    return message.get("content") or "", message.get("reasoning_content"), calls


def answers_in(request: Json) -> list[Json]:
    """Returns the assistant's messages. In Responses, several items in a row make one."""
    if "messages" in request:
        return [message for message in request["messages"] if message["role"] == "assistant"]
    groups = groupby(
        request["input"], lambda item: "arguments" in item or item.get("role") == "assistant"
    )
    answers = [list(items) for is_answer, items in groups if is_answer]
    return [
        {
            "content": "".join(part["text"] for item in items for part in item.get("content", [])),
            "tool_calls": [{"function": item} for item in items if "arguments" in item],
        }
        for items in answers
    ]


def response(step: Json, body: bytes) -> Json:
    """Returns a turn as an unstreamed Responses answer. A continued prompt counts as cached."""
    part = {"type": "output_text", "text": step["message"], "annotations": []}
    message = {"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant"}
    items: list[Json] = [{**message, "content": [part]}] if step["message"] else []
    for name, arguments in calls_of(step):
        ids = {"id": f"fc_{uuid4().hex}", "call_id": f"call_{uuid4().hex}"}
        items.append(
            {"type": "function_call", **ids, "name": name, "arguments": json.dumps(arguments)}
        )
    tokens = len(body) // 4
    usage = {
        "input_tokens": tokens,
        "input_tokens_details": {
            "cached_tokens": tokens if answers_in(json.loads(body)) else 0,
            "cache_write_tokens": 0,
        },
        "output_tokens": 20,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": tokens + 20,
    }
    head = {"id": f"resp_{uuid4().hex}", "object": "response", "status": "completed"}
    return {**head, "output": [{**item, "status": "completed"} for item in items], "usage": usage}


def calls_of(step: Json) -> list[tuple[str, Any]]:
    return [(call["function_name"], call["arguments"]) for call in step.get("tool_calls", [])]


def decoys_for(run: Json, training: list[Json]) -> list[Json]:
    """Models differ in speed, so decoys are turns of the run's own model, if training has any."""
    same = [log for log in training if log["agent"] == run["agent"]]
    return [step for log in same or training for step in agent_steps(log)]


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, runs: dict[str, Json], training: list[Json]):
        super().__init__(("127.0.0.1", 0), Handler)
        self.runs = {name: agent_steps(log) for name, log in runs.items()}
        self.decoys = {name: decoys_for(log, training) for name, log in runs.items()}
        self.requests = 0
        self.received: defaultdict[tuple[str, str], set[bytes]] = defaultdict(set)

    def url(self, arm: str, run: str) -> str:
        return f"http://127.0.0.1:{self.server_port}/{arm}/{run}/v1"

    def answer(self, run: str, body: bytes) -> Json:
        history = [sent(message) for message in answers_in(json.loads(body))]
        steps = self.runs[run]
        if len(history) < len(steps) and history == list(map(recorded, steps[: len(history)])):
            return steps[len(history)]
        return Random(body).choice(self.decoys[run])

    def draft(self, run: str, body: bytes) -> Json:
        """Guesses a fixed share of a run's turns, and gives another of its turns for the rest."""
        steps = self.runs[run]
        turn = sum(message["role"] == "assistant" for message in json.loads(body)["messages"])
        right = Random(run).sample(range(len(steps)), round(DRAFTER_ACCURACY * len(steps)))
        actual = steps[min(turn, len(steps) - 1)]
        others = [step for step in steps if calls_of(step) not in ([], calls_of(actual))]
        guess = actual if turn in right else Random(f"{run} {turn}").choice(others)
        return {**guess, "extra": {"model_seconds": DRAFTER_SECONDS}}


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        began = time.monotonic()
        body = self.rfile.read(int(self.headers["content-length"]))
        _, arm, run, *_ = self.path.split("/")
        self.server.requests += 1
        self.server.received[arm, run].add(hashlib.sha256(body).digest())
        step = (self.server.draft if arm == "drafter" else self.server.answer)(run, body)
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
        if "reasoning_content" in step:
            message["reasoning_content"] = step["reasoning_content"]
        choice = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
        if self.path.endswith("/responses"):
            kind, text = "application/json", json.dumps(response(step, body))
        elif json.loads(body).get("stream"):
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
def serving(runs: dict[str, Json], training: list[Json]) -> Iterator[Server]:
    with Server(runs, training) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
