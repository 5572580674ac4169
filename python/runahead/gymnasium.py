"""Makes a worker's state of anything with Gymnasium's `reset` and `step`.

Gymnasium itself is not imported. docs/worker.md has an example.
"""

import hashlib
import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, SupportsFloat, TypeVar

from runahead.forked import forked
from runahead.worker import Call, Environment, Finished, Result

__all__ = ["Env", "episode"]


class Env(Protocol):
    """The part of `gymnasium.Env` that is used."""

    def reset(self, *, seed: int | None, options: dict[str, Any] | None) -> tuple[Any, Any]: ...

    def step(self, action: Any, /) -> tuple[Any, SupportsFloat, bool, bool, Any]: ...


EnvT = TypeVar("EnvT", bound=Env)


def _step_argument(call: Call) -> Any:
    match call.name, call.arguments:
        case "step", {"action": action}:
            return action
    raise ValueError("the only tool is `step`, whose argument is `action`")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=_array_as_list)


def _array_as_list(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} is neither JSON nor an array")
    return value.tolist()


def episode(
    env: EnvT,
    *,
    seed: int = 0,
    options: dict[str, Any] | None = None,
    action: Callable[[Call], Any] = _step_argument,
    text: Callable[[Any], str] = _text,
    hidden_state: Callable[[EnvT], Any] = lambda _: None,
) -> Environment:
    """Starts an episode in a new process, and leaves `env` as it is for the next one.

    Each call is one step, and the reward is the sum over the steps. `action` turns a call into an
    action, and raises ValueError for one that the agent is to be told is wrong. `text` turns an
    observation into the call's result. `hidden_state` gives whatever else the audit should
    compare, as JSON or arrays.
    """

    def start() -> _Episode[EnvT]:
        # Both arms must draw the same numbers, and some environments use the global generator.
        random.seed(seed)
        observation, _ = env.reset(seed=seed, options=options)
        return _Episode(env, action, text, hidden_state, text(observation))

    # A deep copy would not do: many environments are copied by calling their constructor again.
    return forked(start)


@dataclass
class _Episode(Generic[EnvT]):
    env: EnvT
    action: Callable[[Call], Any]
    text: Callable[[Any], str]
    hidden_state: Callable[[EnvT], Any]
    observation: str
    reward: float = 0.0
    has_ended: bool = False

    def run(self, call: Call) -> Result:
        if self.has_ended:
            return Result("the episode has ended", is_error=True)
        try:
            action = self.action(call)
        except ValueError as error:
            return Result(str(error), is_error=True)
        observation, reward, terminated, truncated, _ = self.env.step(action)
        self.observation = self.text(observation)
        self.reward += float(reward)
        self.has_ended = bool(terminated or truncated)
        return Result(self.observation)

    def digest(self) -> dict[str, str]:
        parts = {
            "observation": self.observation,
            "reward": self.reward,
            "has_ended": self.has_ended,
            "hidden_state": self.hidden_state(self.env),
        }
        return {name: _digest(part) for name, part in parts.items()}

    def score(self, _finished: Finished) -> float:
        return self.reward


def _digest(value: Any) -> str:
    text = json.dumps(value, default=_array_as_list, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
