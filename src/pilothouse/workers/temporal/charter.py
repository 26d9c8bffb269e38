"""What a worker must know to take a run over, besides its events. No code, and no secret."""

import hashlib
import inspect
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from pilothouse.client import Client, ClientConfig, ConsoleSink
from pilothouse.model.ids import new_id
from pilothouse.model.session import Turn
from pilothouse.runtime.execution.attempt import Job
from pilothouse.runtime.policy import ApprovalRule, Budget, Policy
from pilothouse.workers.temporal.executor import TemporalExecutor


class Console(BaseModel):
    address: str
    name: str
    framework: str
    spans: bool
    mask_patterns: list[str]
    capture_content: bool

    @classmethod
    def of(cls, sink: ConsoleSink) -> Self:
        client, config = sink.client, sink.client.config
        return cls(
            address=config.server_addr,
            name=client.name,
            framework=client.framework,
            spans=sink.spans,
            mask_patterns=list(config.mask_patterns),
            capture_content=config.capture_content,
        )

    def sink(self, own: ClientConfig | None) -> ConsoleSink:
        """A worker's token goes only to the address that it was given with, in `own`."""
        config = ClientConfig(
            own.server_addr if own else self.address,
            token=own.token if own else None,
            mask_patterns=self.mask_patterns,
            capture_content=self.capture_content,
        )
        client = Client(self.name, framework=self.framework, config=config)
        return ConsoleSink(client, owns_client=True, spans=self.spans)


class Charter(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    #: Of the whole journal.
    version: Literal[1] = 1
    consoles: list[Console]
    history: list[Turn]

    max_concurrency: int | None
    timeout: float | None
    retries: int
    lost_after: float
    worker_timeout: float
    max_task_invocations: int | None

    approve: list[str]
    #: A fingerprint of each approval rule that is a function.
    rules: list[str]
    budget: Budget | None
    approval_timeout: float
    pause_timeout: float
    max_delegation_depth: int

    @classmethod
    def of(cls, job: Job, executor: TemporalExecutor) -> Self:
        policy, sinks = job.run.policy, job.run.recorder.span_sinks
        return cls(
            consoles=[Console.of(sink) for sink in sinks if isinstance(sink, ConsoleSink)],
            history=job.run.session.history,
            max_concurrency=executor.max_concurrency,
            timeout=executor.timeout,
            retries=executor.retries,
            lost_after=executor.lost_after,
            worker_timeout=executor.worker_timeout,
            max_task_invocations=job.max_task_invocations,
            approve=[rule for rule in policy.rules if isinstance(rule, str)],
            rules=[_fingerprint(rule) for rule in policy.rules if callable(rule)],
            budget=policy.budget,
            approval_timeout=policy.approval_timeout,
            pause_timeout=policy.pause_timeout,
            max_delegation_depth=policy.max_delegation_depth,
        )

    def policy(self, own: Policy) -> Policy:
        """The launcher's. In place of a rule that the worker's `own` lacks, every tool is held."""
        known = {_fingerprint(rule): rule for rule in own.rules if callable(rule)}
        return Policy(
            approve=[*self.approve, *(known.get(rule, _hold_all) for rule in self.rules)],
            budget=self.budget,
            approval_timeout=self.approval_timeout,
            pause_timeout=self.pause_timeout,
            max_delegation_depth=self.max_delegation_depth,
            on_waiting=own.on_waiting,
        )


def _hold_all(tool: str, arguments: object) -> bool:
    return True


def _fingerprint(rule: ApprovalRule) -> str:
    """A rule is known again only if its source is all that there is to it."""
    try:
        if inspect.isfunction(rule) and not rule.__closure__:
            return hashlib.sha256(inspect.getsource(rule).encode()).hexdigest()
    except OSError:
        pass
    return new_id()
