"""An environment for `runahead replay --env worker`: one reader's loans at a library.

docs/add-an-environment.md goes through it.
"""

import json
import sys

from runahead.worker import Barrier, Call, Result, serve

WEEKS_A_RENEWAL = 3


class Library:
    def __init__(self, weeks_left: dict[str, int]):
        self.weeks_left = dict(weeks_left)

    def run(self, call: Call) -> Result:
        match call.name, call.arguments:
            case "list_loans", _:
                return Result(json.dumps({"loans": list(self.weeks_left)}))
            case "renew", {"loan": str(loan)} if loan in self.weeks_left:
                self.weeks_left[loan] += WEEKS_A_RENEWAL
                return Result(f"due in {self.weeks_left[loan]} weeks")
            case "print_receipt", _:
                if call.speculative:
                    raise Barrier("what is printed cannot be taken back")
                print("receipt:", self.weeks_left, file=sys.stderr)
                return Result("printed")
        return Result("no such tool or loan", is_error=True)

    def fork(self) -> "Library":
        return Library(self.weeks_left)

    def digest(self) -> dict[str, str]:
        return {loan: str(weeks) for loan, weeks in self.weeks_left.items()}

    def close(self) -> None:
        pass


if __name__ == "__main__":
    serve(lambda task, setup: Library(setup["weeks_left"]))
