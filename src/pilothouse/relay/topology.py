"""Who may call whom."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from pilothouse.model.errors import UsageError
from pilothouse.relay.peers import NAME, Peer

#: Given a sender and a target, says why the call is refused, or nothing if it is allowed.
type Topology = Callable[[Peer, Peer], str]

HUB_ROLE = "orchestrator"
_END = rf"\s*(\*|@?{NAME})\s*"


def star(sender: Peer, target: Peer) -> str:
    if HUB_ROLE in (sender.role, target.role):
        return ""
    return f"in a star, every exchange has an {HUB_ROLE} at one end"


def open_to_all(sender: Peer, target: Peer) -> str:
    return ""


def chosen(name: str | None, allow: Sequence[str] = ()) -> Topology:
    """From the options `--topology` and `--allow`. Raises `UsageError`."""
    if allow and name:
        raise UsageError("--allow lists every call that is allowed, so leave out --topology.")
    if allow:
        return partial(_listed, {_pair(rule) for rules in allow for rule in rules.split(",")})
    if topology := {"star": star, "open": open_to_all}.get((name or "star").lower()):
        return topology
    raise UsageError(f"--topology is star or open, not {name!r}. For a list, use --allow.")


def _pair(rule: str) -> tuple[str, str]:
    if ends := re.fullmatch(f"{_END}:{_END}", rule):
        source, target = (end.lower() if end[0] == "@" else end for end in ends.groups())
        return source, target
    raise UsageError(f"--allow takes FROM:TO, each a peer's id, an @role or *, not {rule!r}.")


def _listed(pairs: set[tuple[str, str]], sender: Peer, target: Peer) -> str:
    sources, targets = ((peer.id, f"@{peer.role}", "*") for peer in (sender, target))
    allowed = any((source, to) in pairs for source in sources for to in targets)
    return "" if allowed else "that call is not on the allow-list"
