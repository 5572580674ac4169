"""Run a fifth of the recorded tasks with the official client, directly and through the proxy.

Usage: tool_loop.py RUNAHEAD LOGS FOLDER. Prints CSV.
"""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from openai import OpenAI
from recorded_server import serving
from recordings import Json, about, agent_steps, read, split

from runahead.tau2.__main__ import make_environment
from runahead.worker import Call

# The runs mostly wait, so several share the machine.
AT_ONCE = 8


def agent(base_url: str, key: str, log: Json) -> tuple[float, list[Json]]:
    """Returns its seconds, and its transcript without the calls' ids."""
    environment: Any = make_environment(about(log)["task"], about(log)["setup"])
    description = environment.describe()
    tools: Any = [{"type": "function", "function": tool} for tool in description["tools"]]
    messages: list[Any] = [
        {"role": "system", "content": description["system"]},
        {"role": "user", "content": log["steps"][0]["message"]},
    ]
    with OpenAI(base_url=base_url, api_key=key, max_retries=0) as client:
        began = time.monotonic()
        for _ in agent_steps(log):
            model = log["agent"]["model_name"]
            answer = client.chat.completions.create(model=model, messages=messages, tools=tools)
            message = answer.choices[0].message.to_dict()
            messages.append(message)
            calls: Any = message.get("tool_calls", [])
            for call in calls:
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                result = environment.run(Call(name, json.loads(arguments))).content
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        seconds = time.monotonic() - began
    for it in messages:
        it.pop("tool_call_id", None)
        for call in it.get("tool_calls", []):
            del call["id"]
    return seconds, messages


def main(runahead: str, logs: str, folder: Path) -> None:
    split(runahead, logs, folder)
    runs = {path.stem: read(path) for path in sorted((folder / "test").iterdir())}
    decoys = [read(path) for path in (folder / "train").iterdir()]
    # The first environment loads the domain, which no two threads should do at once.
    make_environment("", about(decoys[0])["setup"])
    with serving(runs, decoys) as server, ThreadPoolExecutor(AT_ONCE) as pool:
        upstream = f"http://127.0.0.1:{server.server_port}"

        def arm(name: str, origin: str) -> list[tuple[float, list[Json]]]:
            # Under a key of its own, no run learns from another that is held out.
            urls = [server.url(name, run).replace(upstream, origin) for run in runs]
            return list(pool.map(agent, urls, runs, runs.values()))

        command = [runahead, "proxy", "--upstream", upstream, "--listen", "127.0.0.1:0"]
        command += ["--train", str(folder / "train"), "--actor-slots", "4"]
        command += ["--out", str(folder / "out")]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as proxy:
            try:
                assert proxy.stdout
                proxied = arm("proxied", proxy.stdout.readline().split()[-1])
            finally:
                proxy.send_signal(signal.SIGINT)
                print(proxy.communicate()[0], file=sys.stderr)
        direct = arm("direct", upstream)

    summary = read(folder / "out/summary.json")
    pairs = list(zip(direct, proxied, strict=True))
    figures = {
        "runs": len(runs),
        "same_transcripts": sum(one[1] == other[1] for one, other in pairs),
        "turns": summary["turns"],
        "direct_seconds": sum(it[0] for it in direct),
        "proxied_seconds": sum(it[0] for it in proxied),
        "speedup": sum(it[0] for it in direct) / sum(it[0] for it in proxied),
        "speedup_of_worst_run": min(one[0] / other[0] for one, other in pairs),
        "speedup_by_the_proxys_estimate": summary["speedup"],
        "requests_per_turn": summary["requests_per_turn"],
    }
    print(",".join(figures))
    print(",".join(f"{value:.4g}" for value in figures.values()))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
