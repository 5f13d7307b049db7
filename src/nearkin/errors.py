"""What nearkin raises and warns with."""


class InputError(ValueError):
    """The caller's data or settings cannot be used. The message names the cause."""


class NearkinWarning(UserWarning):
    """Something was set aside or assumed on the caller's behalf."""
