"""Gives each task to a remote agent, and puts its questions to a person."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from pilothouse.adapters.a2a.dialogue import Dialogue
from pilothouse.adapters.a2a.transport import Remote, checked_url
from pilothouse.adapters.prompt import task_prompt
from pilothouse.model.errors import UsageError
from pilothouse.model.plan import Task
from pilothouse.model.session import Session
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.gated import ask_human
from pilothouse.runtime.protocols import AgentTraits, InvocationResult
from pilothouse.runtime.reporting import ReportingTool

_HIDDEN = "A remote A2A agent does not show its model and tool calls. Wrap it where it runs."
_NEEDS_CALLS = ("approve", "tokens", "cost_usd", "model_calls", "tool_calls")


class RemoteAgent:
    """An agent at `url`, which serves its card. It may speak protocol 1.0 or 0.3.

    `token` is sent as a bearer token: through a relay, it is the sending peer's. `name` is its
    lane. `timeout` is the seconds to wait for a reply, or between the events of a stream.

    The session's id is the `contextId`. A cancel cancels the remote task, and a steer goes into the
    next task's message.
    """

    traits = AgentTraits(framework="a2a", unsupported=dict.fromkeys(_NEEDS_CALLS, _HIDDEN))

    def __init__(
        self, url: str, *, token: str | None = None, name: str | None = None, timeout: float = 300
    ) -> None:
        parts = urlsplit(url := checked_url(url))
        relayed = re.search(r"/a2a/([^/]+)/?$", parts.path)
        self._remote = Remote(name or (relayed[1] if relayed else parts.netloc), url, timeout)
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise UsageError("The token holds a character that no token has. Copy it again.")
        self._headers = {"authorization": f"Bearer {token}"} if token else {}
        self.available_agents = [self._remote.name]

    async def invoke(
        self, task: Task, session: Session, tools: Sequence[ReportingTool]
    ) -> InvocationResult:
        words, first = task_prompt(task, session), True
        async with Dialogue(self._remote, self._headers, session.conversation_id) as dialogue:
            while True:
                async with current_gate().step("a2a.client.send", input=words) as call:
                    # A note would spoil an answer, so it waits for the next task.
                    text = "\n\n".join([words, *(call.guidance if first else ())])
                    parent = f"00-{session.trace_id.hex()}-{call.info.id}-01"
                    progress = await dialogue.say(text, {"traceparent": parent})
                    call.attributes["o2r.task.id"] = progress.task_id
                    call.attributes["o2r.task.state"] = progress.state
                    call.record(progress.output)
                if progress.state != "input-required":
                    break
                question = progress.said or f"{self._remote.name} needs more input."
                words, first = await ask_human(question), False
        if progress.state == "completed":
            return InvocationResult(task.id, progress.output)
        failure = f"The task at {self._remote.name} ended as {progress.state}. {progress.said}"
        return InvocationResult(task.id, error=failure.strip())
