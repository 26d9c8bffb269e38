"""What each route needs. A route that is not listed here needs an admin."""

from collections import defaultdict
from re import Pattern
from typing import NamedTuple

from starlette.routing import compile_path

from pilothouse.model.paths import from_segment
from pilothouse.model.roles import Right

SEND, READ, ACT, MANAGE = Right.SEND, Right.READ, Right.ACT, Right.MANAGE
#: No credentials.
ANYONE = None
#: The method of a WebSocket.
SOCKET = "SOCKET"


class Rule(NamedTuple):
    method: str
    path: str
    needs: Right | None
    #: Its name in the audit log. Without one, it is not recorded.
    action: str = ""


def _reads(base: str, rests: str) -> list[Rule]:
    return [Rule("GET", base + rest, READ) for rest in rests.split()]


_API = "/api/v1"
_SESSION = _API + "/sessions/{session}"
_ALERTS = _API + "/alerts"

RULES = [
    Rule("GET", "/healthz", ANYONE),
    Rule("GET", "/readyz", ANYONE),
    Rule("POST", _API + "/sign-in", ANYONE, "sign in"),
    # Agents
    Rule("POST", "/v1/traces", SEND),
    Rule("POST", "/v1/logs", SEND),
    Rule("POST", "/v1/metrics", SEND),
    Rule(SOCKET, _API + "/agent", SEND),
    # Viewers
    Rule(SOCKET, _API + "/live", READ),
    Rule("GET", _SESSION, READ),
    *_reads(_SESSION, "/timeline /spans/{span} /runs /runs/{run}/plan /events /interventions"),
    *_reads(_SESSION, "/controls /controls/{control} /findings /mark /notes /viewers"),
    *_reads(_SESSION, "/log /graph /sequence /scores"),
    *_reads(_API, "/me /server /stats /live /sessions /flows/{session} /profiles /agents /queue"),
    *_reads(_API, "/approvals /approvals/{request} /alerts /alerts/rules /alerts/destinations"),
    *_reads(_API, "/insights /insights/groups.csv"),
    *_reads("", "/metrics /openapi.json /agent_status /last_task_results"),
    Rule("GET", _SESSION + "/export", READ, "export a session"),
    Rule("GET", _API + "/insights/sessions.csv", READ, "export the session list"),
    # One's own credentials
    Rule("POST", _API + "/sign-out", READ, "sign out"),
    Rule("POST", _API + "/me/password", READ, "change own password"),
    Rule("GET", _API + "/tokens", READ),
    Rule("POST", _API + "/tokens", READ, "add a token"),
    Rule("DELETE", _API + "/tokens/{token}", READ, "revoke a token"),
    # Operators
    Rule("POST", _SESSION + "/controls", ACT, "send a control"),
    Rule("POST", _API + "/approvals/{request}", ACT, "answer a request"),
    Rule("POST", "/resolve_feedback", ACT, "answer a request"),
    Rule("POST", _SESSION + "/notes", ACT, "add a note"),
    Rule("POST", _SESSION + "/notes/{note}/replies", ACT, "reply to a note"),
    Rule("DELETE", _SESSION + "/notes/{note}", ACT, "delete a note"),
    Rule("PUT", _SESSION + "/runs/{run}/tasks/{task}/score", ACT, "score a task"),
    Rule("PUT", _SESSION + "/mark", ACT, "mark a session"),
    Rule("POST", _SESSION + "/findings/{finding}/dismiss", ACT, "dismiss a finding"),
    Rule("POST", _API + "/profiles/{agent}", ACT, "calibrate a profile"),
    Rule("DELETE", _API + "/profiles/{agent}", ACT, "delete a profile"),
    Rule("POST", _API + "/launches", ACT, "launch a run"),
    Rule("POST", "/run_agent_stream", ACT, "launch a run"),
    Rule("POST", _API + "/demo/start", ACT, "launch a run"),
    Rule("PATCH", _API + "/queue/{run}/{task}", ACT, "change a task"),
    Rule("POST", _ALERTS + "/rules", ACT, "add an alert rule"),
    Rule("PUT", _ALERTS + "/rules/{rule}", ACT, "change an alert rule"),
    Rule("DELETE", _ALERTS + "/rules/{rule}", ACT, "delete an alert rule"),
    # Admins. An import can hold any author's name.
    Rule("DELETE", _SESSION, MANAGE, "delete a session"),
    Rule("POST", _API + "/import", MANAGE, "import"),
    Rule("POST", _ALERTS + "/destinations", MANAGE, "add a destination"),
    Rule("DELETE", _ALERTS + "/destinations/{destination}", MANAGE, "delete a destination"),
    Rule("POST", _ALERTS + "/destinations/{destination}/test", MANAGE, "test a destination"),
    Rule("GET", _API + "/peers", MANAGE),
    Rule("POST", _API + "/peers", MANAGE, "add a peer"),
    Rule("DELETE", _API + "/peers/{peer}", MANAGE, "remove a peer"),
    Rule("GET", _API + "/accounts", MANAGE),
    Rule("POST", _API + "/accounts", MANAGE, "add an account"),
    Rule("PATCH", _API + "/accounts/{name}", MANAGE, "change an account"),
    Rule("DELETE", _API + "/accounts/{name}", MANAGE, "remove an account"),
    Rule("GET", _API + "/audit", MANAGE),
]

_BY_METHOD: defaultdict[str, list[tuple[Pattern[str], Rule]]] = defaultdict(list)
for _rule in RULES:
    _BY_METHOD[_rule.method].append((compile_path(_rule.path)[0], _rule))


def listed(method: str, path: str) -> tuple[Rule, list[str]] | None:
    """The rule for a percent-encoded path, and the ids in that path."""
    for pattern, rule in _BY_METHOD.get("GET" if method == "HEAD" else method, ()):
        if found := pattern.fullmatch(path):
            return rule, [from_segment(part) for part in found.groups()]
    return None


def unlisted(method: str, path: str) -> tuple[Rule, list[str]]:
    return Rule(method, path, MANAGE, "" if method in ("GET", "HEAD") else method.lower()), [path]
