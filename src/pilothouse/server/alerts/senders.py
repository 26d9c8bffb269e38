"""Sending one message to one destination. Nothing here follows a redirect."""

import base64
import hmac
import re
import secrets
import time
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import orjson
from sqlalchemy import Row
lazy import httpx2
lazy from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType

from pilothouse.model.errors import MissingExtra, PilothouseError, UsageError

WEBHOOK, APPRISE = "webhook", "apprise"
_TIMEOUT = 10
_SECRET_PREFIX = "whsec_"
#: Mentions, and links that hide where they lead. Discord, Mattermost and others act on them
#: even in plain text, so each is split by a space of no width.
_CHAT_MARKUP = re.compile(r"(?<!\w)@(?=[\w!&])|@(?=everyone|here)|\](?=\()")


class Undelivered(PilothouseError):
    """Its message never holds the URL, which is often a credential."""

    def __init__(self, why: str, *, final: bool = False) -> None:
        super().__init__(why)
        #: Trying again would not help.
        self.final = final


@dataclass(frozen=True, slots=True)
class Message:
    #: The same on every attempt.
    id: str
    title: str
    text: str
    #: What a webhook gets besides.
    fields: dict[str, Any]


def examine(url: str) -> tuple[str, str]:
    """A destination's kind, and a hint of where it leads. Raises `UsageError` if nowhere."""
    if not url.lower().startswith(("http://", "https://")):
        return APPRISE, str(_service(url).service_name)
    try:
        address = httpx2.URL(url)
    except httpx2.InvalidURL:
        address = httpx2.URL()
    if not (host := address.host) or " " in url or not 0 <= (address.port or 0) < 2**16:
        raise UsageError("That is not a web address. Write it like https://example.com/hook.")
    if host in ("hooks.slack.com", "discord.com"):  # They take only messages of their own form.
        return APPRISE, str(_service(url).service_name)
    return WEBHOOK, host


def new_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def send(destination: Row[Any], message: Message) -> None:
    """Blocks. Raises `Undelivered`."""
    if destination.kind == WEBHOOK:
        _post(destination.url, destination.secret, message)
    else:
        _notify(destination.url, message)


def _post(url: str, secret: str, message: Message) -> None:
    """Signed as the Standard Webhooks specification says."""
    body = orjson.dumps({"title": message.title, "text": message.text} | message.fields)
    now, key = str(int(time.time())), base64.b64decode(secret.removeprefix(_SECRET_PREFIX))
    signature = hmac.digest(key, f"{message.id}.{now}.".encode() + body, "sha256")
    headers = {
        "content-type": "application/json",
        "webhook-id": message.id,
        "webhook-timestamp": now,
        "webhook-signature": "v1," + base64.b64encode(signature).decode(),
    }
    try:
        with httpx2.stream(
            "POST", url, content=body, headers=headers, timeout=_TIMEOUT, follow_redirects=False
        ) as reply:
            status = reply.status_code
    except httpx2.TimeoutException:
        raise Undelivered(f"It did not answer within {_TIMEOUT} seconds.") from None
    except httpx2.HTTPError as error:
        raise Undelivered(f"It could not be reached: {error}.") from None
    if 300 <= status < 400:
        raise Undelivered(f"It answered {status}, and redirects are not followed.", final=True)
    if status >= 400:
        raise Undelivered(f"It answered {status}.", final=status < 500 and status not in (408, 429))


def _notify(url: str, message: Message) -> None:
    try:
        service = _service(url)
    except UsageError as error:
        raise Undelivered(str(error)) from None
    service.redirects = False
    # Apprise escapes plain text for a service that would read it as markup.
    text, title = (_CHAT_MARKUP.sub("\\g<0>\u200b", part) for part in (message.text, message.title))
    if not Apprise(service).notify(text, title, NotifyType.WARNING, NotifyFormat.TEXT):
        raise Undelivered(f"{service.service_name} did not take it. The server's log says why.")


def _service(url: str) -> NotifyBase:
    if not find_spec("apprise"):
        raise UsageError(str(MissingExtra("A destination other than a webhook", "alerts")))
    # By default, messages go in Apprise's name and load its icon from another site.
    ours = AppriseAsset(app_id="Pilothouse", app_desc="Pilothouse", image_url_mask="")
    if (service := Apprise.instantiate(url, asset=ours)) is None:
        raise UsageError(
            "That is neither a web address nor an Apprise URL, such as slack://... or mailto://..."
        )
    return service
