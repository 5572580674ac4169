"""The harness's side of the protocol, for driving a real worker process."""

import json
import subprocess
import sys
from typing import Any

Message = dict[str, Any]


class Client:
    def __init__(self, *arguments: str):
        self.process = subprocess.Popen(
            [sys.executable, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.process.stdin
        assert self.process.stdout
        self._requests, self._replies = self.process.stdin, self.process.stdout
        self._last_id = 0

    def send_line(self, line: str) -> None:
        self._requests.write(line.encode() + b"\n")
        self._requests.flush()

    def send(self, op: str, **fields: Any) -> int:
        self._last_id += 1
        self.send_line(json.dumps({"id": self._last_id, "op": op, **fields}))
        return self._last_id

    def receive(self) -> Message:
        reply: Message = json.loads(self._replies.readline())
        return reply

    def ask(self, op: str, **fields: Any) -> Message:
        request_id = self.send(op, **fields)
        reply = self.receive()
        assert reply.pop("id") == request_id
        return reply

    def reset(self, **setup: Any) -> Message:
        return self.ask("reset", protocol=1, state=0, task="t", setup=setup)

    def run(self, state: int, call: Message, **fields: Any) -> Message:
        return self.ask("run", state=state, call=call, **fields)

    def score(self, state: int, criteria: Any = None, *turns: Message) -> Message:
        return self.ask("score", state=state, criteria=criteria, turns=turns)

    def changed_parts(self, one: int, other: int) -> set[str]:
        first, second = (self.ask("digest", state=state)["parts"] for state in (one, other))
        return {name for name in first if first[name] != second[name]}

    def finish(self) -> int:
        self._requests.close()
        status = self.process.wait(timeout=10)
        self._replies.close()
        return status


def turn(*calls: Message, speaker: str = "actor", text: str = "") -> Message:
    return {"speaker": speaker, "text": text, "calls": calls}


def call(name: str, **arguments: Any) -> Message:
    return {"function_name": name, "arguments": arguments}
