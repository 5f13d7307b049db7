"""Each form of the sum of byte differences that this processor can run."""

import pytest
from processes import run_python

from nearkin.kernels.instructions import runnable

FORMS = {form.lanes: form.name for form in runnable()}.values()


@pytest.mark.parametrize("form", FORMS)
def test_each_form(form):
    code = """
        import numba, numpy as np
        from nearkin.kernels.differences import byte_differences
        from nearkin.kernels.lanes import load, store

        @numba.njit
        def sums(words, word, out):
            store(out, 0, byte_differences(load(words, 0), word))

        values, out = np.random.default_rng(0).integers(0, 256, (9, 8), np.uint8), np.empty(8, int)
        values[0], values[8, :4] = 255, 0
        words = values.view(np.int64).ravel()
        sums(words, words[8], out)
        print((out == abs(values[:8].astype(int) - values[8]).sum(axis=1)).all())
    """
    assert run_python(code, NEARKIN_INSTRUCTIONS=form) == "True"
