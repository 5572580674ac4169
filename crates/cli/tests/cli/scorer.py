"""A worker whose state is the tools that have run. It scores them against the task's criteria."""

from typing import Any

from runahead.worker import Call, Finished, Result, serve


class Tools:
    def __init__(self, names: list[str]):
        self.names = names

    def run(self, call: Call) -> Result:
        self.names.append(call.name)
        return Result("done")

    def score(self, finished: Finished) -> float | None:
        if finished.criteria is None:
            return None
        assert self.names == [call.name for turn in finished.turns for call in turn.calls]
        rewards: dict[str, float] = finished.criteria["rewards"]
        return rewards[" ".join(self.names)]

    def fork(self) -> "Tools":
        return Tools(list(self.names))

    def digest(self) -> dict[str, str]:
        return {"names": " ".join(self.names)}

    def close(self) -> None:
        pass


def make_environment(_task: str, _setup: Any) -> Tools:
    return Tools([])


serve(make_environment)
