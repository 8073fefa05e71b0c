from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info, threadpool_limits

from tercet.runtime.blas import serial_blas


def blas_threads():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_any_thread_may_set_the_limit_and_any_other_lift_it():
    limit = serial_blas()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        other.submit(limit.__enter__).result()
        inside = blas_threads()
        limit.__exit__()
        assert (inside, blas_threads()) == ({1}, {2})


def test_the_callers_own_limits_still_work_after_a_fit_on_another_thread():
    def fit():
        with serial_blas():
            pass

    with ThreadPoolExecutor(1) as other:
        other.submit(fit).result()
        with threadpool_limits(3, "blas"):
            assert blas_threads() == {3}
