"""Why the store, or a request to it, was refused. Each message is fit to show to a user."""

from pilothouse.model.errors import PilothouseError


class CannotOpen(PilothouseError):
    """The server can't start as it was asked to."""


class Unavailable(PilothouseError):
    """Nothing was acknowledged, and the same request may succeed later."""


class NotFound(PilothouseError):
    """No such session, span, control or request."""


class Conflict(PilothouseError):
    """The request contradicts what has already happened."""
