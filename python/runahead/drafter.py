"""Defines a drafter as a Python class, and the turns that it reads and guesses."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

__all__ = ["Call", "Draft", "Drafter", "Guess", "Result", "Turn"]


@dataclass(frozen=True, eq=False)
class Call:
    """A tool call. It can be a dictionary's key, and as in the engine, `2` differs from `2.0`."""

    name: str
    arguments: Any = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.name}({json.dumps(self.arguments, sort_keys=True, ensure_ascii=False)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


@dataclass(frozen=True)
class Result:
    content: str
    exit_code: int | None = None
    """A command's exit status, or 1 where a tool flagged an error."""


@dataclass(frozen=True)
class Turn:
    speaker: Literal["actor", "user", "system"]
    text: str
    calls: tuple[Call, ...]
    results: tuple[Result | None, ...]
    """There is one for each call. It is `None` where the result is not known."""


@dataclass(frozen=True)
class Draft:
    """A guess at the calls of the actor's next turn."""

    calls: Sequence[Call]
    chance: float | None = None
    """The chance that the calls are right. Drafts without one count as ranked."""
    silence: float = 1.0
    """The chance that the calls come without prose."""
    then: "Draft | None" = None
    """A guess at the turn after this one, whose chance assumes that this one is right."""


@dataclass(frozen=True)
class Guess:
    """A guess at the results of a turn's calls, with one result for each call."""

    results: Sequence[Result]
    chance: float = 0.5


class Drafter(ABC):
    """Guesses an actor's next calls.

    A history may end in guessed turns that never happen, and one instance serves many runs. So a
    drafter should learn only in `train`.
    """

    def train(self, runs: Sequence[Sequence[Turn]]) -> None:  # noqa: B027
        """Learns from runs of other tasks. It is called once, before any other method."""

    @abstractmethod
    def draft(self, history: Sequence[Turn]) -> Iterable[Draft]:
        """Returns guesses at the turn that follows `history`, with the likeliest first."""

    def guess(self, history: Sequence[Turn], calls: Sequence[Call]) -> Guess | None:
        """Returns a guess at the results of `calls`, which follow `history`, if there is one."""
        return None
