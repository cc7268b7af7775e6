from collections.abc import Iterator

import pytest

pytest.register_assert_rewrite("support")

from support.programs import Daemon  # noqa: E402


@pytest.fixture(scope="module")
def daemon() -> Iterator[Daemon]:
    """A daemon with default settings, which must outlive every test of the file."""
    with Daemon() as running:
        yield running
        assert running.process.poll() is None, running.log()
