"""These tests run on a GPU or, with TRITON_INTERPRET=1, in Triton's interpreter."""

import contextlib
import os

import pytest


@pytest.fixture
def card(request, monkeypatch):
    """The card that the device "cuda" opens. A test may patch it."""
    if not os.environ.get("TRITON_INTERPRET"):
        request.getfixturevalue("gpu")
        from nearkin.search.cuda.card import open_card

        return open_card(None)

    import torch

    from nearkin.search.cuda import card

    class Interpreted(card.Card):
        shared_bytes = 227_000

        def working(self):
            return contextlib.nullcontext()

        def spare_bytes(self):
            return 1 << 33

        def _pinned_like(self, tensor):
            return torch.empty(tensor.shape, dtype=tensor.dtype)

    interpreted = Interpreted(torch.device("cpu"))
    monkeypatch.setattr("nearkin.search.holders.open_card", lambda number: interpreted)
    return interpreted
