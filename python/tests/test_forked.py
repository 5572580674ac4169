"""No process outlives its state, or stays behind as a zombie."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

import counter
from client import Client, call


@pytest.fixture
def worker() -> Iterator[Client]:
    client = Client(counter.__file__, "forked")
    client.reset(start=0)
    yield client
    client.finish()


def chain(worker: Client, length: int) -> list[str]:
    """Forks states 1 to `length`, each from the one before, and returns their pids."""
    return [worker.run(n + 1, call("pid"), fork_of=n)["content"] for n in range(length)]


def is_reaped(pid: str) -> bool:
    return not Path("/proc", pid).exists()


def has_ended(pid: str) -> bool:
    try:
        return "\nState:\tZ" in Path("/proc", pid, "status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def soon(condition: Callable[[str], bool], pid: str) -> bool:
    deadline = time.monotonic() + 5
    while not condition(pid) and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition(pid)


@pytest.mark.parametrize("order", [(1, 2, 3), (3, 2, 1), (2, 1, 3)])
def test_a_dropped_state_is_reaped(worker: Client, order: tuple[int, ...]) -> None:
    pids = chain(worker, 3)
    for state in order:
        assert not has_ended(pids[state - 1])
        worker.ask("drop", state=state)
        assert soon(is_reaped, pids[state - 1])


def test_end_of_input_ends_busy_states_and_their_programs(worker: Client, tmp_path: Path) -> None:
    pids = [*chain(worker, 2), worker.run(2, call("start_program"))["content"]]
    worker.send("run", state=2, call=call("wait_for", path=str(tmp_path / "never")))
    assert worker.finish() == 0
    assert all(map(is_reaped, pids))


def test_states_end_with_a_killed_worker(worker: Client, tmp_path: Path) -> None:
    pids = [*chain(worker, 2), worker.run(2, call("start_program"))["content"]]
    worker.send("run", state=2, call=call("wait_for", path=str(tmp_path / "never")))
    worker.ask("digest", state=0)
    worker.process.kill()
    assert all(soon(has_ended, pid) for pid in pids)


def test_a_crash_fails_one_state_only(worker: Client) -> None:
    assert worker.run(1, call("crash"), fork_of=0) == {"error": "the state's process ended"}
    assert worker.run(0, call("add", amount=2)) == {"content": "2"}
