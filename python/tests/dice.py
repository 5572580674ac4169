"""A worker for a game in Gymnasium's style, with its own tools and a count that it hides."""

import random
from typing import Any

from runahead.gymnasium import episode
from runahead.worker import Call, Environment, serve


class Dice:
    def reset(self, *, seed: int | None, options: dict[str, Any] | None) -> tuple[int, None]:
        assert options
        self.sides, self.passes = options["sides"], 0
        return 0, None

    def step(self, action: str) -> tuple[int, float, bool, bool, None]:
        if action == "pass":
            self.passes += 1
            return 0, 0, False, self.passes == 2, None
        return random.randrange(self.sides), 0.5, False, False, None


def action(call: Call) -> str:
    if call.name not in ("roll", "pass"):
        raise ValueError("roll or pass")
    return call.name


def make_environment(_task: str, setup: Any) -> Environment:
    return episode(
        Dice(),
        seed=setup["seed"],
        options={"sides": 10**12},
        action=action,
        text="You see {}.".format,
        hidden_state=lambda dice: dice.passes,
    )


if __name__ == "__main__":
    serve(make_environment)
