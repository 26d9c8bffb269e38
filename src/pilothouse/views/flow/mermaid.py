"""States as Mermaid's text. Ids are ours, and users' words appear only in escaped labels."""

import re
from collections.abc import Iterator, Sequence

from pilothouse.views.flow.shapes import FlowState

#: Mermaid's default limits: on its text, in UTF-16 units, and on arrows.
MAX_TEXT, MAX_ARROWS = 50_000, 500

_SPECIAL = re.compile(
    r"""
      [^\w ,.=/?()'·…×“”+-]              # markup of Mermaid, Markdown, HTML or KaTeX
    | ﬂ                                  # begins Mermaid's own form of an escape
    | (?<![^\W_])_ | _(?![^\W_])         # emphasis
    | ^[+-] | (?<=\d)[.)](?=\ |$)        # a list
    | (?<=www)\.                         # a link
    | (?<=direction)\                    # a keyword, even inside quotes
    """,
    re.VERBOSE | re.IGNORECASE,
)
_STYLES = {
    "failed": "fill:#fbe7e3,stroke:#cc3328,color:#7a1a14",
    "open": "fill:#e4eef7,stroke:#155e9e,color:#12263a",
    "gap": "stroke-dasharray:4",
}
_CLASSES = {
    **dict.fromkeys(("error", "failed", "lost"), "failed"),
    **dict.fromkeys(("running", "waiting", "paused", "stalled", "cancelling"), "open"),
}


def escape(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"#{ord(found[0])};", text)


def diagram(states: Sequence[FlowState], *, ended: bool, summary: str | None) -> str:
    lines = [line for state in states for line in _declaration(state)]
    lines.append(f"[*] --> {states[0].id}")
    lines += (f"{before} --> {state.id}" for state in states for before in state.after)
    if ended:
        lines.append(f"{states[-1].id} --> [*]")
    if summary:
        lines += (f"note right of {states[0].id}", f"    {summary}", "end note")
    for name, style in _STYLES.items():
        if ids := [s.id for s in states if name in (s.kind, _CLASSES.get(s.status))]:
            lines += (f"classDef {name} {style}", f"class {','.join(ids)} {name}")
    return "\n    ".join(("stateDiagram-v2", *lines)) + "\n"


def fits(text: str) -> bool:
    return len(text.encode("utf-16-le")) // 2 <= MAX_TEXT and text.count(" --> ") <= MAX_ARROWS


def _declaration(state: FlowState) -> Iterator[str]:
    if state.kind in ("fork", "join"):
        yield f"state {state.id} <<{state.kind}>>"
        return
    title = state.title + (f" ×{state.count}" if state.kind == "calls" and state.count > 1 else "")
    parts = (title, *state.lines, state.error, state.footer)
    yield f'state "{"<br/>".join(escape(part) for part in parts if part)}" as {state.id}'
