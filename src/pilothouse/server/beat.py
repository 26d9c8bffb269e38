"""Gathers a crowd's batches. Stored together, they cost a fraction of what they do one by one."""

import asyncio

#: A beat lasts this many seconds for each sender, up to a limit.
_SECONDS_EACH, _MAX_SECONDS = 0.0002, 0.05
#: Fewer senders than this are not kept waiting.
_CROWD = 25


class Beat:
    """Each sender's callers go on in the order in which they came."""

    def __init__(self) -> None:
        self._waiting: dict[object, asyncio.Event] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def wait(self, sender: object, senders: int, *, urgent: bool) -> None:
        if urgent or senders < _CROWD:
            if earlier := self._waiting.pop(sender, None):
                earlier.set()
            await asyncio.sleep(0)  # Behind those that were just released.
            return
        seconds = min(senders * _SECONDS_EACH, _MAX_SECONDS)
        self._timer = self._timer or asyncio.get_running_loop().call_later(seconds, self._release)
        await self._waiting.setdefault(sender, asyncio.Event()).wait()

    def _release(self) -> None:
        waiting, self._waiting, self._timer = self._waiting, {}, None
        for event in waiting.values():
            event.set()
