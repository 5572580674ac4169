"""A loopback model that plays a script in any of the three APIs, with reasoning and prose."""

import json
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


@dataclass
class Call:
    """A call whose arguments are a string is one of a Responses API's custom tools."""

    name: str
    arguments: Json | str


@dataclass
class Turn:
    calls: list[Call]
    seconds: float


class ScriptedModel(ThreadingHTTPServer):
    """The number of results in a request says which turn comes next."""

    def __init__(self, turns: list[Turn]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.turns = turns
        self.results: list[str] = []
        self.requests = 0
        self.answered_at = 0.0
        self.waits: list[float] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_turn(self, results: list[str]) -> Turn:
        self.results, self.requests = results, self.requests + 1
        if results:
            self.waits.append(time.monotonic() - self.answered_at)
        done = 0
        for turn in self.turns:
            if done >= len(results):
                return turn
            done += len(turn.calls)
        return Turn([], 0)


class Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        results = list(results_in(request))
        # A request without tools asks for a title.
        turn = self.server.next_turn(results) if request.get("tools") else Turn([], 0)
        time.sleep(turn.seconds)
        write = {"messages": messages, "completions": chat, "responses": responses}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in write[self.path.split("?")[0].rsplit("/", 1)[1]](turn.calls, len(results)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if self.path.endswith("completions"):
            self.wfile.write(b"data: [DONE]\n\n")
        if turn.calls:
            self.server.answered_at = time.monotonic()

    def log_message(self, format: str, *args: object) -> None:
        pass


def results_in(request: Json) -> Iterator[str]:
    for item in request.get("messages") or request["input"]:
        if item.get("role") == "tool":
            yield text_of(item["content"])
        elif item.get("type", "").endswith("call_output"):
            yield text_of(item["output"])
        elif isinstance(item.get("content"), list):
            blocks = (block for block in item["content"] if block["type"] == "tool_result")
            yield from (text_of(block["content"]) for block in blocks)


def text_of(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def prose(calls: list[Call]) -> str:
    return "Here is the next step." if calls else "All done."


THOUGHT = "Let me think."


def messages(calls: list[Call], first: int) -> Iterator[Json]:
    usage = {"input_tokens": 9, "output_tokens": 9}
    start = {"id": f"msg_{first}", "type": "message", "role": "assistant", "model": "m"}
    yield {"type": "message_start", "message": start | {"content": [], "usage": usage}}
    thinking = {"type": "thinking_delta", "thinking": THOUGHT}
    blocks: list[tuple[Json, Json]] = [
        ({"type": "thinking", "thinking": "", "signature": "signed"}, thinking),
        ({"type": "text", "text": ""}, {"type": "text_delta", "text": prose(calls)}),
    ]
    for number, call in enumerate(calls, first):
        block = {"type": "tool_use", "id": f"toolu_{number:08}", "name": call.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        blocks.append((block, delta))
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": usage}
    yield {"type": "message_stop"}


def chat(calls: list[Call], first: int) -> Iterator[Json]:
    def chunk(delta: Json, finish: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {"id": f"chat_{first}", "model": "m", "created": 0, "choices": [choice]}

    yield chunk({"role": "assistant", "reasoning_content": THOUGHT})
    yield chunk({"content": prose(calls)})
    for index, call in enumerate(calls):
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        written = {"index": index, "id": f"call_{first + index:08}", "function": function}
        yield chunk({"tool_calls": [written | {"type": "function"}]})
    yield chunk({}, "tool_calls" if calls else "stop")


def responses(calls: list[Call], first: int) -> Iterator[Json]:
    text = {"type": "output_text", "text": prose(calls)}
    items: list[Json] = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]},
        {"type": "message", "role": "assistant", "content": [text]},
    ]
    for number, call in enumerate(calls, first):
        item = {"call_id": f"call_{number:08}", "name": call.name}
        if isinstance(call.arguments, str):
            items.append(item | {"type": "custom_tool_call", "input": call.arguments})
        else:
            items.append(item | {"type": "function_call", "arguments": json.dumps(call.arguments)})
    yield {"type": "response.created", "response": {"id": f"resp_{first}"}}
    for index, item in enumerate(items):
        item["id"] = f"item_{first}_{index}"
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": {"id": f"resp_{first}", "output": items}}
