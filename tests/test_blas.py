from concurrent.futures import ThreadPoolExecutor

import numpy  # noqa: F401  (loads the BLAS)
from threadpoolctl import threadpool_info, threadpool_limits

from provfair.runtime.threads import one_blas_thread


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_the_limit_lasts_until_the_last_of_two_overlapping_holders_leaves():
    with threadpool_limits(2, "blas"):
        usual = blas_threads()
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        while_held = blas_threads()
        second.__exit__(None, None, None)
        assert (while_held, blas_threads()) == ({1}, usual)


def test_a_worker_thread_gets_the_limit_while_the_caller_holds_another():
    def limited():
        with one_blas_thread():
            return blas_threads()

    before = blas_threads()
    with threadpool_limits(3, "blas"), ThreadPoolExecutor(1) as pool:
        usual = blas_threads()
        assert (pool.submit(limited).result(), blas_threads()) == ({1}, usual)
    assert blas_threads() == before
