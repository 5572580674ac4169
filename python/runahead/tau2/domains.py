"""Builds a task's starting state in each τ²-bench domain, and forks it the cheapest way."""

import copy
import gc
import pickle
from functools import cache, partial
from importlib import import_module
from typing import Any

from tau2.data_model.message import ToolCall
from tau2.data_model.tasks import InitialState

from runahead.forked import forked
from runahead.tau2.digests import Table, digest_toolkit
from runahead.worker import Call, Environment, Result, WorkerError


def start(setup: Any) -> Environment:
    if not isinstance(setup, dict) or "domain" not in setup:
        raise WorkerError("the trajectory's setup names no domain; is it a τ²-bench run?")
    initial = InitialState.model_validate(setup.get("initial_state") or {})
    match setup["domain"]:
        case "telecom" | "telecom-workflow":
            return _telecom(bool(setup.get("solo"))).fork().initialise(initial)
        case "retail" | "airline" as domain:
            # Initialisation data is merged into a dump of the database, which needs plain tables.
            pristine = _large(domain, tracked=initial.initialization_data is None)
            return forked(partial(pristine.initialise, initial))
        case unknown:
            raise WorkerError(f"unknown domain {unknown!r}; telecom, retail and airline are known")


class _State:
    def __init__(self, environment: Any):
        self._environment = environment

    def initialise(self, initial: Any) -> "_State":
        self._environment.set_state(
            initialization_data=initial.initialization_data,
            initialization_actions=initial.initialization_actions,
            message_history=initial.message_history or [],
        )
        return self

    def run(self, call: Call) -> Result:
        requestor = "user" if call.caller == "user" else "assistant"
        request = ToolCall(id="", name=call.name, arguments=call.arguments, requestor=requestor)
        response = self._environment.get_response(request)
        return Result(response.content, is_error=response.error)

    def describe(self) -> dict[str, Any]:
        tools = self._environment.get_tools()
        if self._environment.solo_mode:
            tools += self._environment.get_user_tools()
        return {
            "system": self._environment.get_policy(),
            "tools": [tool.openai_schema["function"] for tool in tools],
        }

    def fork(self) -> "_State":
        # A deep copy; pickle makes it faster than the copy module does.
        return _State(pickle.loads(pickle.dumps(self._environment, pickle.HIGHEST_PROTOCOL)))

    def digest(self) -> dict[str, str]:
        parts = digest_toolkit(self._environment.tools, prefix="")
        if self._environment.user_tools is not None:
            parts |= digest_toolkit(self._environment.user_tools, prefix="user.")
        return parts

    def close(self) -> None:
        pass


@cache
def _telecom(solo: bool) -> _State:
    environment = import_module("tau2.domains.telecom.environment").get_environment(solo_mode=solo)
    # Connecting the VPN puts this class attribute into the database, and breaking the VPN then
    # changes it in place. Left on the class, it would be shared by every fork and every task.
    phone = environment.user_tools
    phone.default_vpn_details = copy.deepcopy(phone.default_vpn_details)
    return _State(environment)


@cache
def _large(domain: str, tracked: bool) -> _State:
    environment = import_module(f"tau2.domains.{domain}.environment").get_environment()
    if tracked:
        tables = vars(environment.tools.db)
        tables |= {name: Table(rows) for name, rows in tables.items() if isinstance(rows, dict)}
    # A collection in a fork would write to, and so copy, every page of the database.
    gc.freeze()
    return _State(environment)
