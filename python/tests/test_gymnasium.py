"""Environments in Gymnasium's style as workers."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import pytest

import dice
from client import Client, call

REPOSITORY = Path(__file__).parents[2]
EXAMPLE = REPOSITORY / "python/examples/frozen_lake_worker.py"
DOWN, RIGHT = 1, 2


@pytest.fixture
def worker() -> Iterator[Client]:
    client = Client(dice.__file__)
    assert client.reset(seed=1) == {"can_score": True}
    yield client
    assert client.finish() == 0


def test_the_docs_show_the_example() -> None:
    _docstring, code = EXAMPLE.read_text().split("\n\n", 1)
    assert f"```python\n{code}```" in (REPOSITORY / "docs/worker.md").read_text()


@pytest.mark.skipif(find_spec("gymnasium") is None, reason="Gymnasium is not installed")
def test_the_example_crosses_the_lake_on_forks() -> None:
    lake = Client(str(EXAMPLE))
    lake.reset(seed=0)
    squares = [
        lake.run(state + 1, call("step", action=action), fork_of=state)["content"]
        for state, action in enumerate([DOWN, DOWN, RIGHT, RIGHT, DOWN, RIGHT])
    ]
    assert squares == ["4", "8", "9", "10", "14", "15"]
    assert [lake.score(state)["reward"] for state in (5, 6)] == [0, 1]
    assert lake.run(0, call("step", action=RIGHT)) == {"content": "1"}
    assert lake.run(0, call("jump"))["exit_code"] == 1
    assert lake.finish() == 0


def test_a_fork_and_a_second_episode_draw_the_same_numbers(worker: Client) -> None:
    rolled = worker.run(1, call("roll"), fork_of=0)
    assert rolled["content"].startswith("You see ")
    assert worker.run(0, call("roll")) == rolled
    assert worker.changed_parts(0, 1) == set()
    for seed in (1, 2):
        worker.reset(seed=seed)
        assert (worker.run(0, call("roll")) == rolled) == (seed == 1)


def test_the_audit_sees_the_hidden_state(worker: Client) -> None:
    worker.run(1, call("pass"), fork_of=0)
    assert worker.changed_parts(0, 1) == {"hidden_state"}


def test_rewards_add_up_until_the_episode_ends(worker: Client) -> None:
    assert worker.run(0, call("cheat")) == {"content": "roll or pass", "exit_code": 1}
    for name in ("roll", "pass", "roll", "roll", "pass"):
        assert "exit_code" not in worker.run(0, call(name))
    assert worker.run(0, call("roll")) == {"content": "the episode has ended", "exit_code": 1}
    assert worker.score(0) == {"reward": 1.5}
