"""The worker on τ²-bench's real environments."""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import pytest

import runahead
from client import Client, call, turn

needs_tau2 = pytest.mark.skipif(find_spec("tau2") is None, reason="τ²-bench is not installed")


@pytest.fixture(scope="module")
def worker() -> Iterator[Client]:
    client = Client("-m", "runahead.tau2")
    yield client
    assert client.finish() == 0


@needs_tau2
def test_telecom_forks_are_independent(worker: Client) -> None:
    assert worker.reset(domain="telecom", solo=True) == {"can_score": True}
    assert (
        "Airplane Mode is now ON"
        in worker.run(1, call("toggle_airplane_mode"), fork_of=0)["content"]
    )
    assert worker.changed_parts(0, 1) == {"user.device"}
    worker.run(2, call("toggle_airplane_mode"), fork_of=1)
    worker.run(3, call("toggle_airplane_mode"), fork_of=0)
    assert worker.changed_parts(1, 3) == set()
    assert worker.changed_parts(1, 2) == {"user.device"}


@needs_tau2
def test_a_broken_vpn_does_not_reach_the_next_task(worker: Client) -> None:
    action = {"env_type": "user", "func_name": "break_vpn", "arguments": {}}
    worker.reset(domain="telecom", initial_state={"initialization_actions": [action]})
    assert "POOR" in worker.run(0, call("check_vpn_status"), caller="user")["content"]
    worker.reset(domain="telecom")
    worker.run(0, call("connect_vpn"), caller="user")
    assert "EXCELLENT" in worker.run(0, call("check_vpn_status"), caller="user")["content"]


@needs_tau2
@pytest.mark.parametrize("initial_state", [None, {"initialization_data": {"agent_data": {}}}])
def test_retail_digests_depend_on_the_state_alone(worker: Client, initial_state: object) -> None:
    assert worker.reset(domain="retail", initial_state=initial_state) == {"can_score": True}
    order = json.loads(
        worker.run(1, call("get_order_details", order_id="#W2378156"), fork_of=0)["content"]
    )
    assert worker.changed_parts(0, 1) == set()

    user_id = order["user_id"]
    home = json.loads(worker.run(1, call("get_user_details", user_id=user_id))["content"])[
        "address"
    ]
    worker.run(1, call("modify_user_address", user_id=user_id, **{**home, "city": "Elsewhere"}))
    assert worker.changed_parts(0, 1) == {"users"}
    worker.run(1, call("modify_user_address", user_id=user_id, **home))
    assert worker.changed_parts(0, 1) == set()


@needs_tau2
def test_a_tools_error_is_a_result_and_a_bad_setup_is_not(worker: Client) -> None:
    worker.reset(domain="airline")
    reply = worker.run(0, call("get_user_details", user_id="nobody"))
    assert reply == {"content": "Error: User nobody not found", "exit_code": 1}
    assert worker.reset(domain="bakery")["error"].startswith("unknown domain 'bakery'")
    assert "names no domain" in worker.reset()["error"]


def criteria(*bases: str, ending: str = "user_stop", **fields: object) -> dict[str, object]:
    return {"evaluation_criteria": {"reward_basis": bases, **fields}, "termination_reason": ending}


@needs_tau2
def test_telecom_is_scored_on_its_state_its_actions_and_its_ending(worker: Client) -> None:
    toggle = call("toggle_airplane_mode")
    broken = {"env_type": "user", "func_name": "turn_airplane_mode_on", "arguments": {}}
    is_off = {**broken, "func_name": "assert_airplane_mode_status"}
    is_off["arguments"] = {"expected_status": False}
    expected = {"action_id": "1", "requestor": "user", "name": "toggle_airplane_mode"}
    task = {"env_assertions": [is_off], "actions": [{**expected, "arguments": {}}]}

    def reward(toggles: int, scored_by: object, *turns: dict[str, object]) -> object:
        worker.reset(
            domain="telecom", solo=True, initial_state={"initialization_actions": [broken]}
        )
        for _ in range(toggles):
            worker.run(0, toggle)
        return worker.score(0, scored_by, *turns)["reward"]

    for basis in ("ENV_ASSERTION", "DB"):
        assert [reward(toggles, criteria(basis, **task)) for toggles in (0, 1, 2)] == [0, 1, 0]
    with_action = criteria("ENV_ASSERTION", "ACTION", **task)
    assert [reward(1, with_action), reward(1, with_action, turn(toggle))] == [0, 1]
    assert reward(1, criteria("ENV_ASSERTION", ending="max_steps", **task)) == 0
    assert reward(1, criteria("ENV_ASSERTION", "NL_ASSERTION", **task)) is None
    assert reward(1, None) is None


@needs_tau2
def test_retail_is_scored_on_its_database_and_on_what_the_actor_said(worker: Client) -> None:
    worker.reset(domain="retail")
    order = worker.run(0, call("get_order_details", order_id="#W2378156"))["content"]
    details = json.loads(order)
    move = {"user_id": details["user_id"], **details["address"], "city": "Elsewhere"}
    expected = {"action_id": "1", "name": "modify_user_address", "arguments": move}
    task = criteria("DB", "COMMUNICATE", actions=[expected], communicate_info=["Elsewhere"])
    for state in (1, 2, 3):
        worker.run(state, call("modify_user_address", **move), fork_of=0)
    said = "You now live elsewhere."
    assert worker.score(1, task, turn(text=said)) == {"reward": 1}
    assert worker.score(2, task, turn(text=said, speaker="user")) == {"reward": 0}
    assert worker.score(3, criteria("DB", actions=[])) == {"reward": 0}
    assert worker.score(0, task, turn(text=said)) == {"reward": 0}


def test_a_missing_installation_names_the_remedy(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PYTHONPATH", str(Path(runahead.__file__).parent.parent))
    without_site_packages = Client("-S", "-m", "runahead.tau2")
    assert "sierra-research/tau2-bench" in without_site_packages.reset(domain="retail")["error"]
    assert without_site_packages.finish() == 0
