"""Compare a drafter model in live runs, in replay, from stored answers, and simulated.

Usage: drafter.py RUNAHEAD LOGS FOLDER. Prints CSV, with a row for each of those.
"""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import AT_ONCE, SLOTS, live, total
from recorded_server import DRAFTER_ACCURACY, DRAFTER_SECONDS, Server, serving
from recordings import Json, read, split

SEEDS = 10


def model(server: Server, path: Path) -> list[str]:
    url = server.url("drafter", path.stem)
    return ["--drafter-model", path.stem, "--drafter-base-url", url, "--drafter-model-alone"]


def replay(runahead: str, folder: Path, logs: Path, out: str, *flags: str) -> Json:
    command = [runahead, "replay", str(logs), "--train", str(folder / "train"), *SLOTS, *flags]
    subprocess.run([*command, "--out", folder / out], stdout=subprocess.DEVNULL, check=True)
    return read(folder / out / "summary.json")


def show(name: str, serial_seconds: float, runs: list[Json], *more: object) -> None:
    speedup = serial_seconds / total(runs, "speculative_seconds")
    requests = total(runs, "actor_requests") / total(runs, "turns")
    print(name, f"{speedup:.4g}", f"{requests:.4g}", *more, sep=",", flush=True)


def main(runahead: str, logs: str, folder: Path) -> None:
    split(runahead, logs, folder)
    paths = sorted((folder / "test").iterdir())
    training = [read(path) for path in sorted((folder / "train").iterdir())]
    print("way,speedup,requests_per_turn,requests_to_the_server,real_seconds")
    with (
        serving({path.stem: read(path) for path in paths}, training) as server,
        ThreadPoolExecutor(AT_ONCE) as pool,
    ):
        serial = list(pool.map(lambda path: live(runahead, folder, server, "serial", path), paths))
        ahead = pool.map(
            lambda path: live(runahead, folder, server, "ahead", path, *model(server, path)), paths
        )
        show("live", total(serial, "speculative_seconds"), list(ahead), "", "")

        stored = ["--drafter-answers", str(folder / "answers.jsonl")]
        for name in ("replay", "stored answers", "oracle"):

            def replay_one(path: Path, name: str = name) -> Json:
                flags = [*model(server, path), *stored]
                if name == "oracle":
                    flags = ["--drafter", "oracle", "--estimate", "early-tools"]
                return replay(runahead, folder, path, f"{name}/{path.stem}", *flags)

            began, requests = time.monotonic(), server.requests
            runs = list(pool.map(replay_one, paths))
            seconds = f"{time.monotonic() - began:.2f}"
            show(name, total(runs, "serial_seconds"), runs, server.requests - requests, seconds)

    flags = ["--drafter", "simulated", "--drafter-accuracy", str(DRAFTER_ACCURACY)]
    flags += ["--drafter-seconds", str(DRAFTER_SECONDS)]
    runs = [
        replay(runahead, folder, folder / "test", f"simulated/{seed}", *flags, "--seed", str(seed))
        for seed in range(SEEDS)
    ]
    show("simulated", total(runs, "serial_seconds"), runs, "", "")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
