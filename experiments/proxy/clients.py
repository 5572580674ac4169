"""Two agents that work on a recorded task. Each returns its seconds, and its calls and results."""

import asyncio
import json
import time
from contextlib import suppress
from importlib import import_module
from typing import Any, cast

from openai import AsyncOpenAI, OpenAI
from recordings import Json, about, agent_steps

from runahead.tau2.__main__ import make_environment
from runahead.worker import Call

# Only `run` installs the SDK, and another experiment has a module of the same name.
agents: Any = import_module("agents")

Transcript = list[tuple[str, str, str]]


class Task:
    """The real environment of a recorded run, which notes each call with its result."""

    def __init__(self, log: Json):
        self.environment = cast(Any, make_environment(about(log)["task"], about(log)["setup"]))
        self.description = self.environment.describe()
        self.transcript: Transcript = []

    def run(self, name: str, arguments: str) -> str:
        result: str = self.environment.run(Call(name, json.loads(arguments))).content
        self.transcript.append((name, arguments, result))
        return result


def chat_loop(base_url: str, key: str, log: Json) -> tuple[float, Transcript]:
    """A plain tool loop on Chat Completions, with the official client."""
    task = Task(log)
    tools: Any = [{"type": "function", "function": tool} for tool in task.description["tools"]]
    messages: list[Any] = [
        {"role": "system", "content": task.description["system"]},
        {"role": "user", "content": log["steps"][0]["message"]},
    ]
    with OpenAI(base_url=base_url, api_key=key, max_retries=0) as client:
        began = time.monotonic()
        for _ in agent_steps(log):
            model = log["agent"]["model_name"]
            answer = client.chat.completions.create(model=model, messages=messages, tools=tools)
            messages.append(answer.choices[0].message.to_dict())
            for call in messages[-1].get("tool_calls", []):
                result = task.run(call["function"]["name"], call["function"]["arguments"])
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return time.monotonic() - began, task.transcript


def agents_sdk(base_url: str, key: str, log: Json) -> tuple[float, Transcript]:
    """The OpenAI Agents SDK with its defaults, which include the Responses API."""
    task = Task(log)

    async def invoke(context: Any, arguments: str) -> str:
        return task.run(context.tool_name, arguments)

    # Some of the benchmark's schemas allow further properties, which a strict schema must not.
    tools = [
        agents.FunctionTool(
            tool["name"], tool["description"], tool["parameters"], invoke, strict_json_schema=False
        )
        for tool in task.description["tools"]
    ]
    agent = agents.Agent(name="support", instructions=task.description["system"], tools=tools)

    async def work() -> float:
        async with AsyncOpenAI(base_url=base_url, api_key=key) as client:
            provider = agents.OpenAIProvider(openai_client=client)
            config = agents.RunConfig(model_provider=provider, tracing_disabled=True)
            began, turns = time.monotonic(), len(agent_steps(log))
            # A recording ends on a call, so the run is stopped after as many turns.
            with suppress(agents.MaxTurnsExceeded):
                ticket = log["steps"][0]["message"]
                await agents.Runner.run(agent, ticket, max_turns=turns, run_config=config)
            return time.monotonic() - began

    return asyncio.run(work()), task.transcript
