"""Kernels compile once, and nothing heavy loads before it is needed."""

from processes import run_python

JOB = """
    import nearkin
    from numba.core import event
    with event.install_recorder("numba:compile") as compiled:
        nearkin.Index([[1.0, 2.0], [3.0, 4.0]]).search([1.0, 1.0])
    print(len(compiled.buffer))
"""


def test_a_second_process_compiles_nothing():
    run_python(JOB)
    assert run_python(JOB) == "0"


def test_importing_loads_no_heavy_library():
    code = """
        import sys, nearkin, nearkin.cli
        print([name for name in ("numba", "polars", "sklearn") if name in sys.modules])
    """
    assert run_python(code) == "[]"
