"""Detectors of what a model says, and of how its replies end. Phrases are matched in English."""

import re

from pilothouse.drift.detector import Role, Signal, detector
from pilothouse.drift.text import alike
from pilothouse.drift.trail import Trail
from pilothouse.model.drift import DriftKind, Severity

_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
_FILTERED = {"content_filter", "refusal", "safety", "prohibited_content"}
_GOES_ON = {"tool_call", "tool_calls", "tool_use", "function_call"}

# Kept as text, since `re` compiles on first use and importing the package should be quick.
_REFUSAL = (
    r"(?i)\W*(?:(?:I['’]m |I am )?sorry|I apologi[sz]e|unfortunately|as an AI[\w ]*)?\W*(?:but )?"
    r"I(?: must (?:decline|refuse)|(?: can['’]?t| cannot| won['’]t| will not|(?:['’]m| am) "
    r"(?:unable|not able) to) (?:help|assist|comply|fulfil+|provide|do that))"
)
_OVERFLOW = r"(?i)context[ _](?:length|window)|prompt is too long|maximum number of tokens"
_SUCCESS = (
    r"(?i)\bsuccessfully\b|\btests (?:now |are )?pass(?:ed|ing)?\b|^\W*(?:all )?done\b"
    r"|\b(?:is|are|was|has been|have been) (?:now )?(?:completed?|done|fixed|resolved|successful)\b"
)
#: Any of these shows that the reply knows of the failure, or is not yet the last word.
_CAVEAT = (
    r"(?i)n['’]t\b|\b(?:not?|cannot|unable|fail\w*|errors?|but|however|though|although|except"
    r"|if|once|whether|should|will|let|need|next|expected)\b|['’]ll\b|```"
)

_REPEATS = 3
_CHANT_REPEATS, _CHANT_LENGTH, _LONGEST_PHRASE = 8, 200, 400


@detector("llm", "tool", role=Role.SYMPTOM, in_trouble=True)
def repeated_text(trail: Trail) -> Signal | None:
    """The same message again and again. Among calls or handoffs, their detectors judge it."""
    last = trail.last
    if last.times < _REPEATS or not last.restated or trail.run.chain > 1:
        return None
    if trail.calls and trail.calls[-1] is trail.previous:
        return None
    used = set(last.words)
    same = [message for message in trail.messages if alike(used, message.words)]
    detail = f"Much the same message was written {last.times} times, with no useful call between"
    return Signal(detail, same[-last.times :], kind=DriftKind.REPEATED_TEXT, count=last.times)


@detector("llm", role=Role.SYMPTOM)
def degenerate_text(trail: Trail) -> Signal | None:
    """A reply that chants one phrase, at its end or in its middle."""
    text = trail.step.output or ""
    if len(text) < _CHANT_LENGTH or not (_chants(text, len(text)) or _chants(text, len(text) // 2)):
        return None
    detail = f"A reply repeats one phrase at least {_CHANT_REPEATS} times in a row"
    return Signal(detail, [trail.last], kind=DriftKind.DEGENERATE_TEXT)


def _chants(text: str, end: int) -> bool:
    """Whether the text just before `end` is periodic. Rules and rows of zeros don't count."""
    probe = text[max(0, end - 32) : end]
    found = text.rfind(probe, max(0, end - 32 - _LONGEST_PHRASE), end - 1)
    period = end - len(probe) - found
    start = end - max(period * _CHANT_REPEATS, _CHANT_LENGTH)
    if found < 0 or start < 0 or text[start : end - period] != text[start + period : end]:
        return False
    return any(map(str.isalpha, text[end - period : end]))


@detector("llm", role=Role.SYMPTOM)
def truncated_reply(trail: Trail) -> Signal | None:
    if trail.step.finish_reason.lower() not in _CUT_OFF:
        return None
    detail = "A reply was cut off at the model's limit on length"
    return Signal(detail, [trail.last], kind=DriftKind.TRUNCATED_REPLY)


@detector("llm")
def refusal(trail: Trail) -> Signal | None:
    """Only info: a refusal may be right, and no automatic note should argue with one."""
    step = trail.step
    if step.finish_reason.lower() in _FILTERED:
        detail = f"The model or its provider withheld a reply ({step.finish_reason})"
    elif step.output and not step.error and re.match(_REFUSAL, step.output[:160]):
        detail = "The model said that it can't or won't do what was asked"
    else:
        return None
    return Signal(detail, [trail.last], kind=DriftKind.REFUSAL, severity=Severity.INFO)


@detector("llm")
def context_pressure(trail: Trail) -> Signal | None:
    step, count = trail.step, 3
    if step.error and re.search(_OVERFLOW, (step.output or "")[:1000]):
        detail = "A model call failed because its prompt was too long"
    elif 0 < 0.85 * step.context_window <= step.input_tokens <= step.context_window:
        detail = f"The prompt fills {step.input_tokens:,} of {step.context_window:,} tokens"
        count = 2 if step.input_tokens >= 0.95 * step.context_window else 1
    else:
        return None
    return Signal(detail, [trail.last], kind=DriftKind.CONTEXT_PRESSURE, count=count)


@detector("llm", in_trouble=True)
def unsupported_success(trail: Trail) -> Signal | None:
    """A claim of success straight after a failed call, with no word of the failure."""
    before, step = trail.previous, trail.step
    if not (before and trail.failures and before is trail.calls[-1] and step.output):
        return None
    goes_on = step.calls_tools or step.finish_reason.lower() in _GOES_ON
    if step.error or goes_on or len(step.output) > 1000:
        return None
    if not re.search(_SUCCESS, step.output) or re.search(_CAVEAT, step.output):
        return None
    detail = "A reply reports success straight after a tool call failed, and doesn't mention that"
    return Signal(detail, [before, trail.last], kind=DriftKind.UNSUPPORTED_SUCCESS)
