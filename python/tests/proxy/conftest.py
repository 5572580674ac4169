import pytest

from harness import Proxy, write_logs
from upstream import Upstream


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server
        server.shutdown()


@pytest.fixture
def start(upstream, tmp_path):
    """Starts a proxy with these flags."""
    started = []

    def start(*flags):
        started.append(Proxy(upstream.url, tmp_path / "out", *flags))
        return started[-1]

    yield start
    for proxy in started:
        proxy.process.kill()
        proxy.process.communicate()


@pytest.fixture
def proxy(start, tmp_path):
    """One that has learned the script."""
    return start("--train", write_logs(tmp_path / "logs"))
