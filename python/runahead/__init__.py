"""Replays agents' logs with speculation, and reads the results. docs/python.md is the manual."""

from runahead._binary import RunaheadError
from runahead._drafter_protocol import serve_drafter
from runahead._folder import Replay, load
from runahead._replay import replay

__all__ = ["Replay", "RunaheadError", "load", "replay", "serve_drafter"]
