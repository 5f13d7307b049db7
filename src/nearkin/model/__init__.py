"""The table model."""

from nearkin.model.fitting import fit
from nearkin.model.model import Model

__all__ = ["Model", "fit"]
