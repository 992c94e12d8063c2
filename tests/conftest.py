import signal
import tracemalloc

import pytest

# A shell starts its background jobs deaf to Ctrl-C, which some tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def gpu():
    """The GPU, or else a stand-in that keeps CUDA's rules. Either way, `device="cuda"` works in the test."""
    torch = pytest.importorskip("torch")
    from tests.gpu import Gpu, StandInGpu

    with Gpu() if torch.cuda.is_available() else StandInGpu() as watched:
        yield watched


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
