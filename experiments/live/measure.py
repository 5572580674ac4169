"""Run a fifth of the recorded tasks live, serially and with lookahead, and replay the same runs.

Usage: measure.py RUNAHEAD LOGS FOLDER. Prints CSV, with a row for each kind of model.
"""

import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from recorded_server import Server, serving
from recordings import Json, about, read, rewrite, split

WORKER = f"{shlex.quote(sys.executable)} -m runahead.tau2"
SLOTS = ("--actor-slots", "4")
# The runs mostly wait, so several share the machine.
AT_ONCE = 4
KINDS = ("silent", "prose", "reasoning")


def live(runahead: str, folder: Path, server: Server, arm: str, path: Path, *flags: str) -> Json:
    log, out = read(path), folder / arm / path.stem
    setup = folder / f"{arm}-{path.stem}.setup"
    setup.write_text(json.dumps(about(log)["setup"]), encoding="utf-8")
    method = (
        ("--drafter", "none") if arm == "serial" else ("--train", str(folder / "train"), *SLOTS)
    )
    command = [
        runahead,
        "run",
        "--worker",
        WORKER,
        "--setup",
        str(setup),
        "--out",
        str(out),
        *method,
        *flags,
    ]
    command += ["--base-url", server.url(arm, path.stem), "--model", log["agent"]["model_name"]]
    command += ["--quiet", "--", log["steps"][0]["message"]]
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
    return read(out / "summary.json")


def total(summaries: list[Json], field: str) -> float:
    return float(sum(summary[field] for summary in summaries))


def measure(runahead: str, logs: str, kind: str, folder: Path) -> dict[str, float]:
    split(runahead, logs, folder)
    rewrite(folder, kind)
    replay = [runahead, "replay", str(folder / "test"), "--train", str(folder / "train"), *SLOTS]
    replay += ["--env", "worker", "--worker", WORKER, "--out", str(folder / "replay")]
    subprocess.run(replay, stdout=sys.stderr, check=True)
    replayed = read(folder / "replay/summary.json")

    paths = sorted((folder / "test").iterdir())
    training = [read(path) for path in sorted((folder / "train").iterdir())]
    with (
        serving({path.stem: read(path) for path in paths}, training) as server,
        ThreadPoolExecutor(AT_ONCE) as pool,
    ):
        jobs = [
            [pool.submit(live, runahead, folder, server, arm, path) for path in paths]
            for arm in ("serial", "ahead")
        ]
        serial, ahead = ([job.result() for job in arm] for arm in jobs)

    names = [path.stem for path in paths]
    sent = [(server.received["serial", name], server.received["ahead", name]) for name in names]
    return {
        "runs": len(paths),
        "serial_requests": sum(len(bodies) for bodies, _ in sent),
        "of_those_sent_byte_for_byte_with_lookahead": sum(len(a & b) for a, b in sent),
        "turns_with_lookahead": total(ahead, "turns"),
        "live_speedup": total(serial, "speculative_seconds") / total(ahead, "speculative_seconds"),
        "replay_speedup": replayed["speedup"],
        "live_requests_per_turn": total(ahead, "actor_requests") / total(ahead, "turns"),
        "replay_requests_per_turn": replayed["requests_per_turn"],
    }


def main(runahead: str, logs: str, folder: Path) -> None:
    for kind in KINDS:
        figures = measure(runahead, logs, kind, folder / kind)
        if kind == KINDS[0]:
            print(",".join(["model", *figures]))
        print(",".join([kind, *(f"{value:.4g}" for value in figures.values())]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
