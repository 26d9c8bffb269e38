"""How a server is set up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_data_path

from pilothouse.drift.stall import STALL_AFTER
from pilothouse.ingest.retention import Retention
from pilothouse.model.prices import Price
from pilothouse.store.database import sqlite_path

HOST = "127.0.0.1"


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    #: 0 takes any free port.
    port: int = 7531
    #: None is the user's data folder.
    data: Path | None = None
    #: A database URL, in place of the file in `data`.
    db: str | None = None
    grpc_port: int | None = None
    #: By model name.
    prices: Mapping[str, Price] = field(default_factory=dict)
    #: Regular expressions to mask, besides the well-known secret formats.
    mask_patterns: Sequence[str] = ()
    capture_content: bool = True
    retention: Retention = field(default_factory=Retention)
    #: The OTLP/HTTP address of another backend.
    forward: str | None = None
    forward_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: Seconds of silence after which a trace with an open span is stalled.
    stall_after: float = STALL_AFTER
    open_browser: bool = False
    #: The console then says that the model is scripted.
    demo: bool = False

    @property
    def database(self) -> Path:
        if self.db:
            return sqlite_path(self.db)
        return (self.data or user_data_path("pilothouse")).expanduser() / "pilothouse.db"
