"""Serves a forkable environment to the harness, over the protocol in docs/worker.md."""

import json
import math
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, Literal, Protocol

__all__ = ["Barrier", "Call", "Environment", "Finished", "Result", "Turn", "WorkerError", "serve"]

PROTOCOL = 1

Message = dict[str, Any]


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Any
    caller: Literal["actor", "user"] = "actor"
    speculative: bool = False
    """The call is a guess, and its fork may be discarded."""


@dataclass(frozen=True)
class Result:
    content: str
    is_error: bool = False


@dataclass(frozen=True)
class Turn:
    speaker: Literal["actor", "user", "system"]
    text: str
    calls: Sequence[Call]


@dataclass(frozen=True)
class Finished:
    """What the optional method `score` is told about the run that led to its state."""

    criteria: Any
    """What the log says about how to score the task, or None."""
    turns: Sequence[Turn]


class Barrier(Exception):
    """Raised in place of running a speculative call that has effects outside its state."""


class WorkerError(Exception):
    """A failure whose message is the whole cause, and is passed on as it is."""


class Environment(Protocol):
    """One state of the world. Different states are run on different threads at once.

    A state may also have `score(finished: Finished) -> float | None`, which gives the reward of a
    run that ended in it. Only `close` is called after that.
    """

    def run(self, call: Call) -> Result:
        """Runs a call. A tool's own error is a result; an exception fails the request."""

    def fork(self) -> "Environment":
        """A copy that shares nothing mutable with this state."""

    def digest(self) -> Mapping[str, str]:
        """Digests of named parts that cover the whole state, equal for equal states."""

    def close(self) -> None:
        """Frees this state. Its forks live on."""


def serve(make_environment: Callable[[str, Any], Environment]) -> None:
    """Answers requests until stdin ends. `make_environment(task, setup)` builds a first state."""
    requests, replies = _take_standard_streams()
    server = _Server(make_environment, replies)
    try:
        for line in requests:
            if line.strip():
                server.accept(line)
    finally:
        server.drop_all()


def description(environment: object) -> Mapping[str, Any]:
    """What the optional method `describe` gives: `tools` and `system`, for a live agent."""
    if (method := getattr(environment, "describe", None)) is None:
        raise WorkerError("the environment has no method `describe`, which a live run needs")
    described: Mapping[str, Any] = method()
    return described


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, WorkerError) else f"{type(error).__name__}: {error}"


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Moves the protocol to private descriptors, out of reach of tools and their children."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return requests, replies


class _Server:
    def __init__(self, make_environment: Callable[[str, Any], Environment], replies: BinaryIO):
        self._make_environment = make_environment
        self._replies = replies
        self._replying = threading.Lock()
        self._states: dict[int, Environment] = {}

    def accept(self, line: bytes) -> None:
        """Does all but the call itself in order, so a fork sees its parent as it is now."""
        request_id = None
        try:
            request = json.loads(line)
            request_id = _field(request, "id")
            if _field(request, "op") == "run":
                call = _call(request)
                run = partial(self._run, request_id, self._state_to_run(request), call)
                threading.Thread(target=run, daemon=True).start()
            else:
                self._reply(request_id, self._answer(request))
        except Exception as error:
            self._reply(request_id, {"error": describe(error)})

    def drop_all(self) -> None:
        while self._states:
            self._states.popitem()[1].close()

    def _answer(self, request: Message) -> Message:
        match request["op"]:
            case "reset":
                return self._reset(request)
            case "score":
                return {"reward": self._score(request)}
            case "digest":
                return {"parts": dict(self._state(_field(request, "state")).digest())}
            case "describe":
                return dict(description(self._state(_field(request, "state"))))
            case "drop":
                if (state := self._states.pop(_field(request, "state"), None)) is not None:
                    state.close()
            case unknown:
                raise WorkerError(f"unknown op {unknown!r}")
        return {}

    def _reset(self, request: Message) -> Message:
        if (asked := _field(request, "protocol")) != PROTOCOL:
            raise WorkerError(f"this worker speaks protocol {PROTOCOL}, not {asked!r}")
        number, task = _field(request, "state"), _field(request, "task")
        self.drop_all()
        self._states[number] = self._make_environment(task, request.get("setup"))
        return {"can_score": True} if hasattr(self._states[number], "score") else {}

    def _score(self, request: Message) -> float | None:
        if (score := getattr(self._state(_field(request, "state")), "score", None)) is None:
            raise WorkerError("the environment has no method `score`")
        turns = [_turn(turn) for turn in _field(request, "turns")]
        if (reward := score(Finished(request.get("criteria"), turns))) is None:
            return None
        if not math.isfinite(reward):
            raise WorkerError(f"the reward is {reward}, but must be finite")
        return float(reward)

    def _state_to_run(self, request: Message) -> Environment:
        number = _field(request, "state")
        if (parent := request.get("fork_of")) is not None:
            if number in self._states:
                raise WorkerError(f"state {number} exists already")
            self._states[number] = self._state(parent).fork()
        return self._state(number)

    def _state(self, number: int) -> Environment:
        if number not in self._states:
            raise WorkerError(f"there is no state {number}")
        return self._states[number]

    def _run(self, request_id: Any, state: Environment, call: Call) -> None:
        try:
            result = state.run(call)
            status = {"exit_code": 1} if result.is_error else {}
            self._reply(request_id, {"content": result.content, **status})
        except Barrier as barrier:
            self._reply(request_id, {"barrier": str(barrier)})
        except BaseException as error:  # A tool that calls sys.exit is owed a reply too.
            self._reply(request_id, {"error": describe(error)})

    def _reply(self, request_id: Any, reply: Message) -> None:
        text = json.dumps({"id": request_id, **reply}, ensure_ascii=False)
        with self._replying:
            # A lone surrogate is a valid str, but no valid UTF-8.
            self._replies.write(text.encode(errors="replace") + b"\n")
            self._replies.flush()


def _call(request: Message) -> Call:
    call, caller = _field(request, "call"), request.get("caller", "actor")
    if caller not in ("actor", "user"):
        raise WorkerError(f"unknown caller {caller!r}")
    speculative = request.get("fork_of") is not None
    return Call(_field(call, "function_name"), _field(call, "arguments"), caller, speculative)


def _turn(turn: Message) -> Turn:
    speaker = _field(turn, "speaker")
    calls = [_call({"call": call, "caller": speaker}) for call in _field(turn, "calls")]
    return Turn(speaker, _field(turn, "text"), calls)


def _field(message: Any, name: str) -> Any:
    if not isinstance(message, dict) or name not in message:
        raise WorkerError(f"the request lacks {name!r}")
    return message[name]
