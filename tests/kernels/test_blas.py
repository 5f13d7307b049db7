"""BLAS is held to one thread only while nearkin needs that."""

from processes import run_python


def test_the_limit_is_lifted_though_another_thread_is_the_last_out():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        import numpy, threadpoolctl
        from nearkin.kernels.blas import one_blas_thread

        def counts():
            return {each["num_threads"] for each in threadpoolctl.threadpool_info()}

        first, last, other = one_blas_thread(), one_blas_thread(), ThreadPoolExecutor(1)
        before = counts()
        first.__enter__()
        other.submit(last.__enter__).result()
        first.__exit__(None, None, None)
        during = other.submit(counts).result()
        other.submit(last.__exit__, None, None, None).result()
        print(during, counts() == before)
    """
    assert run_python(code) == "{1} True"
