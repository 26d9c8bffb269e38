"""A refusal for who the caller is."""

from pilothouse.model.errors import PilothouseError


class Denied(PilothouseError):
    """`status` is 401 for missing or bad credentials, 403 for too few rights, or 429."""

    def __init__(self, status: int, reason: str, retry_after: int = 0) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = {
            401: {"WWW-Authenticate": "Bearer"},
            429: {"Retry-After": str(retry_after)},
        }.get(status)
