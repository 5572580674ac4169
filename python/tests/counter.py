"""A worker whose state is one number. With `forked`, each state is a process."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from runahead.forked import forked
from runahead.worker import Barrier, Call, Environment, Result, serve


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
        return Counter(self.value)

    def digest(self) -> dict[str, str]:
        return {"value": str(self.value)}

    def close(self) -> None:
        pass


def make_environment(_task: str, setup: Any) -> Environment:
    if sys.argv[1] == "forked":
        return forked(lambda: Counter(setup["start"]))
    return Counter(setup["start"])


if __name__ == "__main__":
    serve(make_environment)
