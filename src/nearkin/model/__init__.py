"""The table model: fitting it, asking it, changing it, and its file."""

from nearkin.model.describing import Receipt
from nearkin.model.fitting import fit
from nearkin.model.model import Model, load, open
from nearkin.model.recommending import Match

__all__ = ["Match", "Model", "Receipt", "fit", "load", "open"]
