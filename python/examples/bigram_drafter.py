"""A drafter for `runahead replay --drafter-command 'python3 bigram_drafter.py'`.

It guesses the turns that most often followed the last turn's calls. docs/drafters.md gives the
protocol. It needs only the standard library.
"""

import json
import sys
from collections import Counter, defaultdict
from typing import Any

Json = dict[str, Any]
GUESSES = 3


def key(calls: list[Json]) -> str:
    """A turn's calls as text, without the ids that logs give them."""
    plain = [{name: call[name] for name in ("function_name", "arguments")} for call in calls]
    return json.dumps(plain, sort_keys=True)


class Bigrams:
    def __init__(self) -> None:
        self.followers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.last = key([])

    def train(self, runs: list[Json]) -> None:
        for run in runs:
            last = key([])
            for step in run["steps"]:
                calls = key(step.get("tool_calls", []))
                if step["source"] == "agent":
                    self.followers[last][calls] += 1
                last = calls

    def draft(self, ahead: list[Json]) -> list[list[Json]]:
        counts = self.followers[key(ahead[-1]["calls"]) if ahead else self.last]
        return [
            [{"calls": json.loads(calls), "chance": count / (counts.total() + 1)}]
            for calls, count in counts.most_common(GUESSES)
        ]

    def answer(self, request: Json) -> Json:
        match request["op"]:
            case "train":
                self.train(request["runs"])
            case "start":
                self.last = key([])
            case "commit":
                turn = request["turn"]
                self.last = key(turn["calls"] if turn["speaker"] == "actor" else [])
            case "draft":
                return {"drafts": self.draft(request["ahead"])}
        return {}


if __name__ == "__main__":
    drafter = Bigrams()
    for line in sys.stdin:
        print(json.dumps(drafter.answer(json.loads(line))), flush=True)
