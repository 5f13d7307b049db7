"""A model over HTTP. It needs the extra `serve`."""

from nearkin.serve.app import app_for
from nearkin.serve.running import listening

__all__ = ["app_for", "listening"]
