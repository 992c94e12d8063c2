import signal
import tracemalloc

import pytest

# A shell starts its background jobs deaf to Ctrl-C, which some tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def gpu():
    """A stand-in for CUDA: while the test runs, `device="cuda"` works, and keeps CUDA's rules."""
    pytest.importorskip("torch")
    from tests.gpu import StandInGpu

    with StandInGpu() as stand_in:
        yield stand_in


@pytest.fixture
def peak_bytes():
    """A function that makes a call, and gives the most memory that it had allocated at once."""

    def measured(call):
        tracemalloc.start()
        try:
            call()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measured
