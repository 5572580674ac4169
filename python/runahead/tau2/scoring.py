"""Scores a final state with τ²-bench's own evaluators."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tau2.data_model.message import AssistantMessage, ToolCall, UserMessage
from tau2.data_model.tasks import EvaluationCriteria, Task
from tau2.evaluator.evaluator_action import ActionEvaluator
from tau2.evaluator.evaluator_communicate import CommunicateEvaluator
from tau2.evaluator.evaluator_env import EnvironmentEvaluator
from tau2.utils import get_pydantic_hash

from runahead.tau2.digests import Table
from runahead.worker import Call, Finished

# τ²-bench gives 0 to a run that ended in any other way. A scripted log may give no reason.
NORMAL_ENDINGS = ("agent_stop", "user_stop", None)

STATE_BASES = {"DB", "ENV_ASSERTION"}
MESSAGE_EVALUATORS = {"ACTION": ActionEvaluator, "COMMUNICATE": CommunicateEvaluator}


def reward(
    finished: Finished, final: Any, make_start: Callable[[], Any], history: list[Any]
) -> float | None:
    """The product of the parts that the task's reward rests on, or None if one needs a judge.

    `final` is the environment after the run, and `make_start` builds the one before it. `history`
    holds the task's own opening messages. τ²-bench's `evaluate_simulation` is not called, because
    it would run the calls again and so never look at `final`.
    """
    if finished.criteria is None:
        return None
    criteria = EvaluationCriteria.model_validate(finished.criteria["evaluation_criteria"])
    bases = {basis.value for basis in criteria.reward_basis}
    if bases - STATE_BASES - MESSAGE_EVALUATORS.keys():
        return None
    if finished.criteria.get("termination_reason") not in NORMAL_ENDINGS:
        return 0.0
    # The task has no initial state, since both environments are past it already.
    task = Task.model_construct(id="", evaluation_criteria=criteria)
    product = _state_reward(task, final, make_start()) if bases & STATE_BASES else 1.0
    messages = [*history, *_messages(finished)]
    for basis in bases & MESSAGE_EVALUATORS.keys():
        evaluator = MESSAGE_EVALUATORS[basis]
        product *= evaluator.calculate_reward(task=task, full_trajectory=messages).reward
    return product


def tool_call(call: Call) -> Any:
    requestor = "user" if call.caller == "user" else "assistant"
    return ToolCall(id="", name=call.name, arguments=call.arguments, requestor=requestor)


def _state_reward(task: Any, final: Any, start: Any) -> float:
    final.get_db_hash = partial(_hash_beside, final, start)
    start.get_db_hash = partial(_hash_beside, start, final)
    # The evaluator builds the environment to judge, and then one for the task's expected actions.
    environments = iter([final, start])
    info = EnvironmentEvaluator.calculate_reward(
        environment_constructor=lambda **_: next(environments), task=task, full_trajectory=[]
    )
    return float(info.reward)


def _hash_beside(environment: Any, other: Any) -> str:
    """τ²-bench's hash of a database, less the rows that both environments still have untouched."""
    database = environment.tools.db
    tables = {
        name: table.rows_that_may_differ(getattr(other.tools.db, name))
        for name, table in vars(database).items()
        if isinstance(table, Table)
    }
    return str(get_pydantic_hash(database.model_copy(update=tables)))


def _messages(finished: Finished) -> Iterator[Any]:
    for turn in finished.turns:
        calls = [tool_call(call) for call in turn.calls] or None
        if turn.speaker == "actor":
            yield AssistantMessage(role="assistant", content=turn.text, tool_calls=calls)
        elif turn.speaker == "user":
            yield UserMessage(role="user", content=turn.text, tool_calls=calls)
