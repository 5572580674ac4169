"""Runs a drafter class in this process, for a replay that expects to start a program.

A class from a script or a notebook cannot be imported by another process, and what it refers to
may not survive pickling. So the program that the replay starts only hands its stdin and stdout to
this process, where a thread answers on them.
"""

import shlex
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from runahead import _hand_over
from runahead._drafter_protocol import Session
from runahead.drafter import Drafter


class DrafterHost:
    """Gives each program that a replay starts a drafter of its own, until it is closed."""

    def __init__(self, make_drafter: Callable[[], Drafter]) -> None:
        self._make_drafter = make_drafter
        self._folder = tempfile.TemporaryDirectory(prefix="runahead-")
        self._address = str(Path(self._folder.name, "socket"))
        self._listener = socket.create_server(self._address, family=socket.AF_UNIX)
        self._is_closing = False
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        self.command = shlex.join([sys.executable, "-I", "-S", _hand_over.__file__])
        self.environment = {_hand_over.ADDRESS_VARIABLE: self._address}
        self.first_error: BaseException | None = None

    def close(self) -> None:
        self._is_closing = True
        # Closing a listener does not wake a thread that waits on it, but a connection does.
        with socket.socket(socket.AF_UNIX) as waker:
            waker.connect(self._address)
        self._acceptor.join()
        self._listener.close()
        self._folder.cleanup()

    def _accept(self) -> None:
        while True:
            program, _ = self._listener.accept()
            if self._is_closing:
                return program.close()
            threading.Thread(target=self._serve, args=[program], daemon=True).start()

    def _serve(self, program: socket.socket) -> None:
        """Answers until the replay closes the pipes. The program exits when its socket closes."""
        session = Session(self._make_drafter)
        with program, suppress(BrokenPipeError):
            _, pipes, _, _ = socket.recv_fds(program, 1, 2)
            if not pipes:
                return
            with open(pipes[0], "rb") as requests, open(pipes[1], "wb") as replies:
                for request in requests:
                    reply = session.answer(request)
                    self.first_error = self.first_error or session.first_error
                    replies.write(reply)
                    replies.flush()
