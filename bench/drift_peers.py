"""Three peers' rules for a stuck agent, written from their descriptions.

Each takes a run's steps and yields the positions at which it would raise an alarm.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence

from pilothouse.drift import Step


def openhands(steps: Sequence[Step]) -> Iterator[int]:
    """Four equal calls and results, three failures of one call, ABABAB, or a monologue."""
    calls: list[Step] = []
    monologue = 0
    for position, step in enumerate(steps):
        if step.kind == "llm":
            before = steps[position - 1] if position else None
            goes_on = before and (before.kind, before.agent) == ("llm", step.agent)
            monologue = monologue + 1 if goes_on and before and before.name != "thought" else 0
            if monologue >= 3:
                yield position
            continue
        calls = [*calls[-5:], step] if step.kind == "tool" else []
        seen = [(call.name, call.input, call.output) for call in calls]
        failing = [(call.name, call.input) for call in calls[-3:] if call.error]
        if calls and (
            seen[-4:] == seen[-1:] * 4
            or failing == [(step.name, step.input)] * 3
            or seen == seen[:2] * 3
        ):
            yield position


def gemini_cli(steps: Sequence[Step]) -> Iterator[int]:
    """Five equal calls in a row, or chanted prose. Its periodic LLM check is left out."""
    calls: deque[tuple[str | None, str | None]] = deque(maxlen=5)
    for position, step in enumerate(steps):
        if step.kind == "user":
            calls.clear()
        elif step.kind == "tool":
            calls.append((step.name, step.input))
            if calls.count(calls[-1]) == 5:
                yield position
        elif any(map(_chants, (step.output or "").split("```")[::2])):
            yield position


def _chants(prose: str) -> bool:
    starts = defaultdict(list)
    for start in range(len(prose) - 49):
        starts[prose[start : start + 50]].append(start)
    return any(
        last - first <= 9 * 75 and len(set(piece)) > 3
        for piece, found in starts.items()
        if len(found) >= 10
        for first, last in zip(found, found[9:], strict=False)
    )


def goldfive(steps: Sequence[Step]) -> Iterator[int]:
    """Of an agent's last ten calls, three are equal, or five are of one tool and two equal."""
    recent: dict[str, list[Step]] = defaultdict(list)
    for position, step in enumerate(steps):
        if step.kind == "tool":
            recent[step.agent].append(step)
            inputs = Counter(c.input for c in recent[step.agent][-10:] if c.name == step.name)
            if max(inputs.values()) >= (2 if inputs.total() >= 5 else 3):
                yield position


PEERS = {"OpenHands": openhands, "Gemini CLI": gemini_cli, "goldfive": goldfive}
