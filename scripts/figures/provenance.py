"""Checks that all of results/ was measured with the same code."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from figures import results
from figures.origin import code_of, recorded


def commit_faults(expected: Iterable[str]) -> Iterator[str]:
    """`expected` names the files that must exist. Every other file in results/ is checked too."""
    places: dict[str, list[str]] = defaultdict(list)
    for name in sorted({*expected, *results.names()}):
        commits = recorded(results.read(name), "commit")
        if not commits:
            yield f"results/{name}.csv is not measured yet"
        elif results.unfinished(name).exists():
            yield f"results/{name}.csv is unfinished; run experiments/all"
        for commit in commits:
            if not commit:
                yield f"results/{name}.csv has rows that name no commit"
            elif code := code_of(commit):
                places[code].append(f"{name}.csv at {commit}")
            else:
                yield f"results/{name}.csv names {commit}, which is no clean commit of this clone"
    if len(places) > 1:
        yield f"results/ comes from {len(places)} versions of the code; run experiments/all"
        yield from (f"  {', '.join(files)}" for files in places.values())
