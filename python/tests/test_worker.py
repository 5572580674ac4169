"""The protocol, with states as copies and as processes."""

from collections.abc import Iterator
from pathlib import Path

import pytest

import counter
from client import Client, call, turn


@pytest.fixture(params=["copied", "forked"])
def worker(request: pytest.FixtureRequest) -> Iterator[Client]:
    client = Client(counter.__file__, request.param)
    assert client.reset(start=10) == {}
    yield client
    assert client.finish() == 0


def test_a_fork_is_independent_and_outlives_its_parent(worker: Client) -> None:
    assert worker.run(1, call("add", amount=1), fork_of=0) == {"content": "11"}
    assert worker.run(0, call("add", amount=5)) == {"content": "15"}
    assert worker.run(2, call("add", amount=1), fork_of=1) == {"content": "12"}
    assert worker.ask("drop", state=0) == worker.ask("drop", state=1) == {}
    assert worker.ask("digest", state=2) == {"parts": {"value": "12"}}


def test_a_slow_fork_does_not_hold_up_its_parent(worker: Client, tmp_path: Path) -> None:
    slow = worker.send("run", state=1, fork_of=0, call=call("wait_for", path=str(tmp_path / "go")))
    assert worker.run(0, call("add", amount=1)) == {"content": "11"}
    (tmp_path / "go").touch()
    assert worker.receive() == {"id": slow, "content": "10"}


def test_a_barrier_runs_only_natively(worker: Client) -> None:
    assert worker.run(1, call("send_mail"), fork_of=0) == {"barrier": "mail cannot be recalled"}
    assert worker.run(0, call("send_mail")) == {"content": "no such address", "exit_code": 1}


def test_reset_drops_all_states(worker: Client) -> None:
    worker.run(1, call("add", amount=1), fork_of=0)
    assert worker.reset(start=3) == {}
    assert worker.ask("digest", state=0) == {"parts": {"value": "3"}}
    assert worker.ask("digest", state=1) == {"error": "there is no state 1"}


def test_only_a_state_with_the_method_offers_to_score(worker: Client) -> None:
    assert worker.score(0) == {"error": "the environment has no method `score`"}
    assert worker.reset(start=10, scored=True) == {"can_score": True}
    for state in (1, 2, 3):
        worker.run(state, call("add", amount=state), fork_of=0)
    turns = [turn(call("add")), turn(call("add"), speaker="user"), turn(speaker="system")]
    assert worker.score(1, {"price": 0.5}, *turns) == {"reward": 10.5}
    assert worker.score(2) == {"reward": None}
    assert "must be finite" in worker.score(3, {"price": "inf"}, *turns)["error"]


def test_failures_are_replies_and_the_worker_goes_on(worker: Client) -> None:
    worker.send_line("{")
    assert worker.receive()["error"].startswith("JSONDecodeError")
    assert worker.ask("dance") == {"error": "unknown op 'dance'"}
    assert worker.ask("run", state=0) == {"error": "the request lacks 'call'"}
    assert worker.ask("reset", protocol=2) == {"error": "this worker speaks protocol 1, not 2"}
    assert worker.run(0, call("add")) == {"error": "KeyError: 'amount'"}
    assert worker.run(0, call("pid"), fork_of=0) == {"error": "state 0 exists already"}
    assert worker.run(0, call("add", amount=1)) == {"content": "11"}
    assert worker.reset() == {"error": "KeyError: 'start'"}
