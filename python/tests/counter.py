"""A worker whose state is one number. With `forked`, each state is a process."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from runahead.forked import forked
from runahead.worker import Barrier, Call, Environment, Finished, Result, serve


class Counter:
    def __init__(self, value: int):
        self.value = value

    def run(self, call: Call) -> Result:
        match call.name:
            case "add":
                print("a stray print")
                os.write(1, b"a stray write\n")
                self.value += call.arguments["amount"]
            case "send_mail" if call.speculative:
                raise Barrier("mail cannot be recalled")
            case "send_mail":
                return Result("no such address", is_error=True)
            case "pid":
                return Result(str(os.getpid()))
            case "start_program":
                return Result(str(subprocess.Popen(["sleep", "600"]).pid))
            case "wait_for":
                while not Path(call.arguments["path"]).exists():
                    time.sleep(0.005)
            case "crash":
                os._exit(3)
        return Result(str(self.value))

    def fork(self) -> "Counter":
        return type(self)(self.value)

    def digest(self) -> dict[str, str]:
        return {"value": str(self.value)}

    def close(self) -> None:
        pass


class ScoredCounter(Counter):
    def score(self, finished: Finished) -> float | None:
        """The value, less the criteria's price for each of the user's calls."""
        if finished.criteria is None:
            return None
        callers = [call.caller for turn in finished.turns for call in turn.calls]
        return self.value - float(finished.criteria["price"]) * callers.count("user")


def make_environment(_task: str, setup: Any) -> Environment:
    kind = ScoredCounter if setup.get("scored") else Counter
    if sys.argv[1] == "forked":
        return forked(lambda: kind(setup["start"]))
    return kind(setup["start"])


if __name__ == "__main__":
    serve(make_environment)
