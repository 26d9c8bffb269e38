"""A peer's agent card, as its callers must see it."""

from pilothouse.model.a2a import Json, as_object, as_objects, endpoints

#: They describe how to reach the peer itself, or vouch for a card that has since been changed.
_DROPPED = (
    "url",
    "preferredTransport",
    "protocolVersion",
    "additionalInterfaces",
    "supportedInterfaces",
    "security",
    "securityRequirements",
    "signatures",
)


def through_relay(card: Json, url: str) -> Json:
    """It names only `url`, in the protocol versions that the peer speaks, and asks for a token."""
    versions = list(endpoints(card))
    bearer: Json = {}
    shown = _without_routes(card) | {
        "capabilities": as_object(card.get("capabilities")) | {"pushNotifications": False},
        "skills": [_without_routes(skill) for skill in as_objects(card.get("skills"))],
        "securitySchemes": {"relay": bearer},
    }
    if "supportedInterfaces" in card:
        bearer["httpAuthSecurityScheme"] = {"scheme": "bearer"}
        shown["securityRequirements"] = [{"schemes": {"relay": {}}}]
        shown["supportedInterfaces"] = [
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": each} for each in versions
        ]
    if "url" in card:
        bearer |= {"type": "http", "scheme": "bearer"}
        shown |= {"url": url, "preferredTransport": "JSONRPC", "security": [{"relay": []}]}
        shown["protocolVersion"] = card.get("protocolVersion", "0.3.0")
    return shown


def _without_routes(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if name not in _DROPPED}
