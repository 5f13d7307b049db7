"""The table model."""

from nearkin.model.fitting import fit
from nearkin.model.model import Model, load
from nearkin.model.recommending import Match

__all__ = ["Match", "Model", "fit", "load"]
