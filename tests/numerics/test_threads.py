import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from nextbest.numerics import threads


def counts():
    ours = {pool["filepath"] for pool in threads._pools().info()}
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


def test_the_users_setting_returns_when_another_thread_is_the_last_to_leave():
    entered, left = threading.Event(), threading.Event()

    def work():
        with threads.threads_for(10):
            entered.set()
            left.wait(60)

    with threadpool_limits(2):
        with threads.threads_for(10):
            (other := threading.Thread(target=work)).start()
            entered.wait(60)
        left.set()
        other.join()
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {2}
