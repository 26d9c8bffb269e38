"""Why the store, or a request to it, was refused. Each message is fit to show to a user."""

from pilothouse.model.errors import PilothouseError


class CannotOpen(PilothouseError):
    """The server can't start as it was asked to."""


class Unavailable(PilothouseError):
    """Nothing was acknowledged, and the same request may succeed later."""


class DatabaseFault(Unavailable):
    """The database is at fault, not the request. A commit that meets one may have happened."""


class LeaseLost(Unavailable):
    """Another replica may be doing this work by now."""


class NotFound(PilothouseError):
    """No such session, span, control or request."""


class Conflict(PilothouseError):
    """The request contradicts what has already happened."""
