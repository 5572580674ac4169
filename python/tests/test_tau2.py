"""The worker on τ²-bench's real environments."""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import pytest

import runahead
from client import Client, call

needs_tau2 = pytest.mark.skipif(find_spec("tau2") is None, reason="τ²-bench is not installed")


@pytest.fixture(scope="module")
def worker() -> Iterator[Client]:
    client = Client("-m", "runahead.tau2")
    yield client
    assert client.finish() == 0


@needs_tau2
def test_telecom_forks_are_independent(worker: Client) -> None:
    assert worker.reset(domain="telecom", solo=True) == {}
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
    assert worker.reset(domain="retail", initial_state=initial_state) == {}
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


def test_a_missing_installation_names_the_remedy(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PYTHONPATH", str(Path(runahead.__file__).parent.parent))
    without_site_packages = Client("-S", "-m", "runahead.tau2")
    assert "sierra-research/tau2-bench" in without_site_packages.reset(domain="retail")["error"]
    assert without_site_packages.finish() == 0
