"""Run a fifth of the recorded tasks with each client, directly and through the proxy.

Usage: compare.py RUNAHEAD LOGS FOLDER. Prints CSV.
"""

import signal
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from clients import Task, Transcript, agents_sdk, chat_loop
from recorded_server import serving
from recordings import read, split

CLIENTS = {"chat_loop": chat_loop, "agents_sdk": agents_sdk}

Results = list[tuple[float, Transcript]]


@contextmanager
def proxying(runahead: str, upstream: str, train: Path, out: Path) -> Iterator[str]:
    """Runs a proxy with its defaults, and gives its URL."""
    command = [runahead, "proxy", "--upstream", upstream, "--listen", "127.0.0.1:0"]
    command += ["--train", str(train), "--out", str(out)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as proxy:
        try:
            assert proxy.stdout
            yield proxy.stdout.readline().split()[-1]
        finally:
            proxy.send_signal(signal.SIGINT)
            print(proxy.communicate()[0], file=sys.stderr)


def figures(direct: Results, proxied: Results, out: Path) -> dict[str, float]:
    summary, pairs = read(out / "summary.json"), list(zip(direct, proxied, strict=True))
    direct_seconds = sum(seconds for seconds, _ in direct)
    proxied_seconds = sum(seconds for seconds, _ in proxied)
    return {
        "runs": len(pairs),
        "same_transcripts": sum(one == other for (_, one), (_, other) in pairs),
        "turns": summary["turns"],
        "direct_seconds": direct_seconds,
        "proxied_seconds": proxied_seconds,
        "speedup": direct_seconds / proxied_seconds,
        "speedup_of_worst_run": min(before / after for (before, _), (after, _) in pairs),
        "speedup_by_the_proxys_estimate": summary["speedup"],
        "requests_per_turn": summary["requests_per_turn"],
    }


def main(runahead: str, logs: str, folder: Path) -> None:
    split(runahead, logs, folder)
    runs = {path.stem: read(path) for path in sorted((folder / "test").iterdir())}
    decoys = [read(path) for path in (folder / "train").iterdir()]
    # The first environment loads the domain, which no two threads should do at once.
    Task(decoys[0])
    # The runs mostly wait, so they share the machine.
    with serving(runs, decoys) as server, ThreadPoolExecutor(2 * len(runs)) as pool:
        upstream = f"http://127.0.0.1:{server.server_port}"

        def arm(client: str, origin: str) -> Iterator[tuple[float, Transcript]]:
            # Under a key of its own, no run learns from another that is held out, and each begins
            # on a cold prompt cache.
            urls = [server.url(client, run).replace(upstream, origin) for run in runs]
            return pool.map(CLIENTS[client], urls, runs, runs.values())

        rows = {}
        for client in CLIENTS:
            with proxying(runahead, upstream, folder / "train", folder / client) as origin:
                arms = [arm(client, upstream), arm(client, origin)]
                direct, proxied = map(list, arms)
            rows[client] = figures(direct, proxied, folder / client)

    print(",".join(["client", *rows["chat_loop"]]))
    for client, row in rows.items():
        print(",".join([client, *(f"{value:.4g}" for value in row.values())]))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
