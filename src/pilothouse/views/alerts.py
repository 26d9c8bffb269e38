"""Alert rules, destinations and alerts, as the API takes and gives them."""

from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from sqlalchemy import Connection, Row

from pilothouse.otlp.values import label
from pilothouse.store.queries import alerts
from pilothouse.store.queries.alerts import DeliveryState
from pilothouse.views.shape import Shape, millis

#: A rule's controls are credited to this, followed by its name.
BY_RULE = "alert rule "

Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(label)]


class Trigger(StrEnum):
    FAILURE = "failure"
    DRIFT = "drift"
    WAITING = "waiting"
    LOST = "lost"
    STALLED = "stalled"
    ERROR_RATE = "error_rate"
    P95 = "p95_ms"
    COST = "cost_usd"


#: Each is named for the field of `Figures` that it watches.
THRESHOLDS = (Trigger.ERROR_RATE, Trigger.P95, Trigger.COST)


class Rule(BaseModel):
    """It is stored as JSON, so a new field needs a default."""

    # A misspelt `agent` must not make a rule that cancels every run.
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, allow_inf_nan=False)

    name: Name
    when: Trigger
    agent: Annotated[str, AfterValidator(label)] = Field(
        default="", max_length=256, description="Empty means all."
    )
    above: float | None = Field(default=None, ge=0, description="An error rate is from 0 to 1.")
    window_minutes: int = Field(default=15, ge=1, le=44_640)
    min_samples: int = Field(
        default=5, ge=1, le=10**9, description="An error rate or p95 of fewer is not judged."
    )
    action: Literal["notify", "pause", "cancel"] = "notify"
    destinations: list[Name] = Field(default_factory=list, max_length=20, description="Their ids.")
    quiet_minutes: float = Field(
        default=5, ge=0, le=1440, description="Alerts this soon after a message go out as one."
    )
    enabled: bool = True

    @model_validator(mode="after")
    def _check_threshold(self) -> Self:
        if self.when not in THRESHOLDS:
            if self.above is not None:
                raise ValueError(f"a rule on {self.when} takes no `above`")
        elif self.above is None:
            raise ValueError(f"a rule on {self.when} needs `above`")
        elif self.when is Trigger.ERROR_RATE and self.above >= 1:
            raise ValueError("an error rate is below 1: write 20% as 0.2")
        return self


class RuleView(Shape):
    id: str
    rule: Rule
    #: Who last changed it.
    author: str
    #: Its figure is above the threshold now.
    breached: bool


class DestinationView(Shape):
    id: str
    name: str
    kind: Literal["webhook", "apprise"]
    #: The start of its URL. The rest is often a credential, so it is never given out.
    hint: str


class Delivery(Shape):
    destination: str
    state: DeliveryState
    attempts: int
    #: Why the latest attempt failed.
    detail: str
    #: When a pending one is tried next.
    due_ms: float | None


class Alert(Shape):
    #: Later alerts have higher numbers.
    id: int
    rule_id: str
    rule: str
    when: Trigger
    title: str
    detail: str
    agent: str
    #: None for a threshold.
    session_id: str | None
    session_title: str | None
    #: What the rule paused or cancelled, or why it could not.
    outcome: str
    fired_ms: float
    #: It came in its rule's quiet time, so it shares the message of an earlier alert.
    grouped: bool
    deliveries: list[Delivery]


def rule_view(row: Row[Any]) -> RuleView:
    rule = Rule.model_validate_json(row.rule)
    return RuleView(id=row.id, rule=rule, author=row.author, breached=row.breached)


def destination_view(row: Row[Any]) -> DestinationView:
    return DestinationView(id=row.id, name=row.name, kind=row.kind, hint=row.hint)


def alert_views(db: Connection, rows: Sequence[Row[Any]]) -> list[Alert]:
    """From rows of `alerts.HISTORY`."""
    deliveries = defaultdict(list)
    for row in alerts.deliveries_of(db, {row.batch for row in rows}):
        due_ms = millis(row.due_ns) if row.state == DeliveryState.PENDING else None
        fields: dict[str, Any] = dict(row._mapping) | {"destination": row.name, "due_ms": due_ms}
        deliveries[row.batch].append(Delivery(**fields))
    return [
        Alert(
            **dict(row._mapping),
            id=row.key,
            when=row.kind,
            fired_ms=row.fired_ns / 1e6,
            grouped=row.batch != row.key,
            deliveries=deliveries[row.batch],
        )
        for row in rows
    ]
