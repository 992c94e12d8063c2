import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from nextbest.numerics import threads


def counts():
    ours = {pool.filepath for pool in threads._pools()}
    return {pool["num_threads"] for pool in threadpool_info() if pool["filepath"] in ours}


def test_small_work_has_one_thread_and_the_users_setting_returns_even_after_an_error():
    with threadpool_limits(2):
        with pytest.raises(KeyError), threads.threads_for(10):
            with threads.threads_for(20):
                pass
            assert counts() == {1}
            raise KeyError
        assert counts() == {2}
        with threads.threads_for(threads.THREADED_FROM):
            assert counts() == {2}
