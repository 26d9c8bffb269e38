"""The recent past that detectors read: each step, judged by what it added."""

from collections import deque
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from pilothouse.drift.profile import Profile
from pilothouse.drift.step import Step
from pilothouse.drift.text import Fingerprints, Vocabulary, alike, canonical, last_words, words

#: How many steps of each sort are remembered.
WINDOW = 12

#: Shorter messages, such as "OK" or a class label, repeat for good reasons.
_MIN_WORDS = 6
_NOTHING = {"[]"} | {
    f"no{what}{found}" for what in ("result", "results", "matches") for found in ("", "found")
}
_CHARACTERS_PER_TOKEN = 4


class Weights(NamedTuple):
    """What a step that brought nothing new adds to its agent's waste. A failure adds 1."""

    repeated: float = 0.5
    restated: float = 1.0
    malformed: float = 0.5
    empty: float = 0.5
    #: The share of the waste that is left after a step that did bring something new.
    kept: float = 0.5


@dataclass(slots=True)
class Mark:
    """What is remembered of a step."""

    #: From 0, among all the steps that the monitor has seen.
    position: int
    span_id: str
    agent: str
    name: str | None
    failed: bool
    #: Equal for two calls with the same tool, arguments and result. None if not captured.
    outcome: Hashable = None
    #: Equal for two calls with the same result. None if not captured.
    result: Hashable = None
    #: Of a message; or of a call's arguments, if its result was also the one before.
    words: Sequence[bytes] = ()
    #: A recent call had the same outcome.
    repeated: bool = False
    #: A call that succeeded and found nothing.
    empty: bool = False
    malformed: bool = False
    #: A message that says again what was said before.
    restated: bool = False
    #: Above 0 if the step brought nothing new.
    waste: float = 0.0
    #: How often this outcome or message has come since the agent's last useful call.
    times: int = 1


class Shared:
    """What the agents of one run have in common."""

    def __init__(
        self,
        goal: str | None,
        tools: Collection[str] | None,
        profile: Profile | None,
        weights: Weights,
    ) -> None:
        self.goal, self.tools, self.profile, self.weights = goal, tools, profile, weights
        #: What was written: the characters of arguments, the tokens of replies, and a little
        #: for each step.
        self.spend = 0
        #: Those since anyone did anything useful, each made by the receiver of the one before.
        self.handoffs: deque[Mark] = deque(maxlen=WINDOW)
        #: The length of that chain, which may be more than is remembered of it.
        self.chain = 0
        #: The position of the latest useful call, or of the user's latest words.
        self.news_at = -1
        #: The position of the latest useful step of any sort.
        self.progress_at = -1
        self.vocabulary = Vocabulary()
        self.fingerprints = Fingerprints()


class Trail:
    """One agent's recent steps, oldest first. Detectors read it and never change it."""

    #: The step that has just ended, and its mark.
    step: Step
    last: Mark

    def __init__(self, run: Shared) -> None:
        self.run = run
        #: Tool calls since the user last spoke.
        self.calls: deque[Mark] = deque(maxlen=WINDOW)
        self.messages: deque[Mark] = deque(maxlen=WINDOW)
        #: The steps that brought nothing new, while they still count towards `waste`.
        self.wasted: deque[Mark] = deque(maxlen=WINDOW)
        self.waste = 0.0
        self.useful_steps = 0
        #: Since the user last spoke.
        self.wasted_steps = 0
        #: How many of the latest calls in a row failed; brought nothing new; had one outcome;
        #: and were one call reworded, with one result.
        self.failures = self.fruitless = self.identical = self.reworded = 0
        #: The step before `last`.
        self.previous: Mark | None = None
        self._latest: Mark | None = None
        self._arguments = ""
        self._handed_over_at: int | None = None
        #: Calls from before this position may have met a different world.
        self._since = 0

    @property
    def troubled(self) -> bool:
        """Whether any recent step failed, brought nothing new, or only passed the work on."""
        return bool(self.wasted or self.fruitless or self.failures or self.run.chain)

    def add(self, step: Step, position: int) -> None:
        mark = Mark(position, step.span_id, step.agent, step.name, step.error)
        self.step, self.last, self.previous, self._latest = step, mark, self._latest, mark
        if self._handed_over_at is not None and self.run.progress_at > self._handed_over_at:
            self._handed_over_at = None
            self.useful_steps += 1
            self._start_afresh(position)
        if step.kind == "tool":
            self._add_call(step, mark)
        elif step.kind == "llm":
            self._add_message(step, mark)
        elif step.kind == "handoff":
            self._add_handoff(mark)

    def forgive(self, position: int) -> None:
        """The user has spoken: what went before counts for little now."""
        self.calls.clear()
        self._start_afresh(position)
        self.waste, self.wasted_steps = min(self.waste, 1.0), 0

    def _start_afresh(self, position: int) -> None:
        """Someone else has had a turn, so the same call may now be worth making again."""
        self._since = position
        self.failures = self.fruitless = self.identical = self.reworded = 0
        self._fade()

    def _add_call(self, step: Step, mark: Mark) -> None:
        run, arguments, output = self.run, step.input, step.output
        run.spend += 20 + len(arguments or "")
        mark.malformed = step.name is None and step.error
        if output is not None:
            mark.result = run.fingerprints.of(output)
            mark.empty = len(output) < 24 and not step.error and _says_nothing(output)
        if arguments is not None:
            regular = canonical(arguments)
            mark.malformed |= regular is None and (step.error or arguments.startswith('{"'))
            if output is not None or step.error:
                sent = run.fingerprints.of(regular or arguments)
                mark.outcome = (step.name, sent, mark.result, step.error)
                self._find_repeat(mark)
        self._count_streaks(step, mark)
        self.calls.append(mark)
        if mark.failed or mark.repeated or mark.empty:
            weights = run.weights
            self.fruitless += 1
            self._waste(
                mark.failed
                + mark.repeated * weights.repeated
                + mark.empty * weights.empty
                + mark.malformed * weights.malformed
            )
        else:
            self.fruitless = 0
            self._since = run.news_at = mark.position
            self._progress()

    def _find_repeat(self, mark: Mark) -> None:
        for earlier in reversed(self.calls):
            if earlier.outcome == mark.outcome:
                mark.repeated = True
                if earlier.position >= self._since:
                    mark.times = earlier.times + 1
                return

    def _count_streaks(self, step: Step, mark: Mark) -> None:
        before = self.calls[-1] if self.calls else None
        identical = reworded = False
        if before and mark.outcome and before.outcome and before.name == mark.name:
            identical = before.outcome == mark.outcome
            if not identical and before.result == mark.result and not mark.failed:
                mark.words = words(step.input or "")
                reworded = _is_rewording(set(before.words or words(self._arguments)), mark.words)
        self._arguments = step.input or ""
        self.failures = self.failures + 1 if mark.failed else 0
        self.identical = self.identical + 1 if identical else 1
        self.reworded = self.reworded + 1 if reworded or identical else 1

    def _add_message(self, step: Step, mark: Mark) -> None:
        run, text = self.run, step.output or ""
        run.spend += 5 + (step.output_tokens or len(text) // _CHARACTERS_PER_TOKEN)
        if step.error or not text:
            return
        after_call = self.calls[-1] if self.calls and self.calls[-1] is self.previous else None
        mark.words = words(text)
        novel = run.vocabulary.learn(mark.words)
        if not after_call and step.input:
            # The same answer to a new question is not a repeat.
            novel |= run.vocabulary.learn(last_words(step.input))
        if len(set(mark.words)) < _MIN_WORDS:
            return
        if after_call:
            mark.restated = after_call.waste > 0 and self._echoes(mark)
        elif novel:
            self._progress()
        else:
            self._find_restatement(mark)
        if mark.restated:
            self._waste(run.weights.restated)
        self.messages.append(mark)

    def _find_restatement(self, mark: Mark) -> None:
        used = set(mark.words)
        for earlier in reversed(self.messages):
            if earlier.position < self.run.news_at:
                return
            if alike(used, earlier.words):
                mark.restated, mark.times = True, earlier.times + 1
                return

    def _echoes(self, mark: Mark) -> bool:
        """Whether the agent's last few messages held most of this one's pairs of words."""
        pairs = set(pairwise(mark.words))
        new = pairs.difference(*(pairwise(old.words) for old in list(self.messages)[-4:]))
        return len(new) <= 0.3 * len(pairs)

    def _add_handoff(self, mark: Mark) -> None:
        run = self.run
        if not (run.chain and run.handoffs[-1].name == mark.agent):
            run.handoffs.clear()
            run.chain = 0
        run.handoffs.append(mark)
        run.chain += 1
        self._handed_over_at = mark.position

    def _waste(self, amount: float) -> None:
        self.last.waste = amount
        self.waste += amount
        self.wasted_steps += 1
        self.wasted.append(self.last)

    def _progress(self) -> None:
        self.useful_steps += 1
        self.run.chain, self.run.progress_at = 0, self.last.position
        self._fade()

    def _fade(self) -> None:
        self.waste *= self.run.weights.kept
        if self.waste < 0.25:
            self.wasted.clear()


def _says_nothing(output: str) -> bool:
    return "".join(output.lower().split()).removesuffix(".") in _NOTHING


def _is_rewording(before: set[bytes], after: Sequence[bytes]) -> bool:
    """Words were only added, dropped or moved. Swapping one, as for another file, is new work."""
    changed = before.symmetric_difference(after)
    one_way = changed <= before or changed.isdisjoint(before)
    return one_way and 2 * len(changed) <= len(before) and not any(map(bytes.isdigit, changed))
