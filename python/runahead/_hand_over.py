"""Passes this program's stdin and stdout to a `DrafterHost`, and waits until that has finished.

A replay starts it as its drafter. It imports nothing of the package, so that it starts quickly.
"""

import os
import socket

# The address is not an argument, since the command must stay the same for `--resume`.
ADDRESS_VARIABLE = "RUNAHEAD_DRAFTER_SOCKET"

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as host:
        host.connect(os.environ[ADDRESS_VARIABLE])
        socket.send_fds(host, [b"."], [0, 1])
        host.recv(1)
