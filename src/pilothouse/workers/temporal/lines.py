"""The owner's end of each task's line."""

import asyncio
from contextlib import suppress
from typing import Protocol

from pilothouse.workers.pool import Worker
from pilothouse.workers.protocol import About, Assignment, Message, read_from_worker
from pilothouse.workers.temporal.protocol import Answer, Claim, Turn
from pilothouse.workers.temporal.scheduler import TemporalAgent, TemporalScheduler
from pilothouse.workers.temporal.stream import Inbox, Outbox

#: `lost_after` is this many beats. A call that waits is answered within one.
BEATS = 4


class _Line:
    def __init__(self) -> None:
        self.inbox, self.outbox = Inbox(), Outbox()
        self.agent: TemporalAgent | None = None
        self.attempt = self.silent_beats = 0
        self.over = False
        #: What a worker says that was at it before the takeover, until the attempt has begun here.
        self.early: list[bytes] | None = []
        self.news = asyncio.Event()

    def send(self, message: Message) -> None:
        if not isinstance(message, Assignment):
            self.outbox.add(message.encode())
        else:
            if not (self.agent and self.agent.underway):
                self.outbox.add(message.encode())
            asyncio.get_running_loop().call_soon(self._begin)
        self.news.set()

    def hear(self, data: bytes) -> None:
        if self.early is not None:
            self.early.append(data)
        elif self.agent and not (self.over or self.agent.lost):
            message = read_from_worker(data)
            assert isinstance(message, About)
            self.agent.hear(message)

    def end(self) -> None:
        self.over = True
        self.news.set()

    def lose(self) -> None:
        if self.agent and not self.over:
            self.agent.lose()

    def _begin(self) -> None:
        early, self.early = self.early or [], None
        for data in early:
            self.hear(data)


class Confirm(Protocol):
    async def __call__(self, *, hurry: bool, ownership: bool) -> None:
        """Wait for the journal and, if asked, make sure that the run is still ours."""


class Lines:
    def __init__(self, scheduler: TemporalScheduler, epoch: int, confirm: Confirm) -> None:
        self._scheduler, self._epoch, self._confirm = scheduler, epoch, confirm
        self._lines: dict[str, _Line] = {}

    async def answer(self, patience: float, header: bytes, chunk: bytes) -> tuple[bytes, bytes]:
        turn = Turn.model_validate_json(header)
        answer = Answer(line=turn.line, epoch=self._epoch)
        line = self._lines.get(turn.line)
        if turn.epoch not in (None, self._epoch):
            return answer.encode(), b""
        if line is None:
            line = self._lines[turn.line] = _Line()
            line.over = turn.epoch is not None  # It was given up long ago.
        line.silent_beats = 0
        line.outbox.confirm(turn.received)
        for data in () if line.over else line.inbox.add(turn.offset, chunk):
            if line.agent or line.over:
                line.hear(data)
            else:
                self._claim(line, Claim.model_validate_json(data))
        if turn.over:
            line.lose()
        elif turn.waits and not (line.outbox or line.over):
            line.news.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(line.news.wait(), patience)
        answer.offset, answer.received = line.outbox.offset, line.inbox.received
        answer.kept = answer.received if line.early is None else 0
        answer.attempt, answer.over, chunk = line.attempt, line.over, line.outbox.chunk()
        # To turn a worker away uses up its ticket, which only the run's real owner may do.
        refused = line.over and not line.agent
        await self._confirm(hurry=refused or not line.over, ownership=refused)
        return answer.encode(), chunk

    def beat(self) -> None:
        """Give up the workers that have been silent for too long."""
        for key, line in list(self._lines.items()):
            line.silent_beats += 1
            if line.silent_beats > BEATS:
                self._lines.pop(key).lose()

    def lose_all(self) -> None:
        for line in self._lines.values():
            line.lose()

    def _claim(self, line: _Line, claim: Claim) -> None:
        line.agent = agent = self._scheduler.claim(claim, Worker(claim.offer, line.send))
        if agent:
            agent.on_end = line.end
            line.attempt = agent.attempts.open.get(claim.task_id, 0)
        else:
            line.end()
