"""What is normal for one agent, and its file."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from pilothouse.model.drift import DriftKind
from pilothouse.model.errors import UsageError
from pilothouse.model.text import suggestion

VERSION = 1
_MAX_BYTES = 1 << 20


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """Limits that `calibrate` learned. It holds numbers only, and none of the runs' content."""

    #: The share of good runs that may get a warning, as asked for.
    false_alarm_rate: float = 0.05
    #: How many it learned from.
    good_runs: int = 0
    #: The most that the share is expected to be. None if there were too few runs to tell.
    bound: float | None = None
    #: The limit of `no_progress`. None leaves the default.
    waste: float | None = None
    #: The limit of `runaway_spend`, and the median of good runs. None leaves it off.
    spend: float | None = None
    usual_spend: float | None = None
    #: For each kind that good runs often show, the highest count that they reached.
    tolerated: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("false_alarm_rate", "good_runs", "bound", "waste", "spend", "usual_spend"):
            value = getattr(self, name)
            if value is not None or name in ("false_alarm_rate", "good_runs"):
                _check_number(name, value)
        if not 0 < self.false_alarm_rate < 1:
            rate = self.false_alarm_rate
            raise UsageError(f"false_alarm_rate is {rate}; give a share, such as 0.05 for 5%.")
        if self.spend is not None and not (self.spend and self.usual_spend):
            raise UsageError("spend and usual_spend must both be above 0, or both be null.")
        if not isinstance(self.tolerated, Mapping):
            raise UsageError(f"tolerated is {self.tolerated!r}; it must map kinds to counts.")
        for kind, count in self.tolerated.items():
            if kind not in set(DriftKind):
                hint = suggestion(kind, map(str, DriftKind))
                raise UsageError(f"tolerated names {kind!r}, which is not a kind of drift.{hint}")
            _check_number(f"tolerated.{kind}", count)

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            data = json.loads(text, object_pairs_hook=_without_repeats)
        except UsageError:
            raise
        except (ValueError, RecursionError) as error:
            raise UsageError(f"The profile is not JSON: {error}.") from error
        if not isinstance(data, dict) or "version" not in data:
            raise UsageError("This is not a profile: it must be a JSON object with a version.")
        if (version := data.pop("version")) != VERSION:
            raise UsageError(f"version is {version!r}; this release reads the number {VERSION}.")
        known = [entry.name for entry in fields(cls)]
        for name in data.keys() - set(known):
            raise UsageError(f"A profile has no field {name!r}.{suggestion(name, known)}")
        return cls(**data)

    def save(self, path: str | os.PathLike[str]) -> None:
        with open(path, "w", encoding="utf-8") as file:  # noqa: PTH123  pathlib is slow to import
            file.write(self.to_json())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with open(path, "rb") as file:  # noqa: PTH123
            content = file.read(_MAX_BYTES + 1)
        try:
            if len(content) > _MAX_BYTES:
                raise UsageError("This is not a profile: it is over 1 MiB.")
            return cls.from_json(content)
        except UsageError as error:
            raise UsageError(f"{os.fspath(path)}: {error}") from error


def as_profile(given: Profile | str | os.PathLike[str] | None) -> Profile | None:
    """A profile, given as itself or as the path of its file."""
    return given if given is None or isinstance(given, Profile) else Profile.load(given)


def _check_number(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e300:
        raise UsageError(f"{name} is {value!r}; it must be a number, 0 or more.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise UsageError(f"The profile gives {name!r} twice.")
        found[name] = value
    return found
