"""The command line. It has no logic of its own, and imports nothing heavy until a command runs."""

from nearkin.cli.commands import main

__all__ = ["main"]
