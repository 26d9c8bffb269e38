"""Plans with the tree's own model, in the runs where that takes nothing past a guard."""

import logging
from collections.abc import Callable, Sequence

from google.adk.agents import LlmAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.genai import types

from pilothouse.adapters.adk import content
from pilothouse.model.drift import Finding
from pilothouse.model.plan import Goal, Plan
from pilothouse.model.session import Session
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.planning.llm_planners import LLMGoalDeriver, LLMPlanner
from pilothouse.runtime.planning.planners import LiteralGoalDeriver, PassthroughPlanner

logger = logging.getLogger("pilothouse")


class BorrowedModel:
    """A goal deriver and a planner. A run for which `guard_of` names a guard gets no plan.

    Its requests are not put through the guard, which may have side effects, and which expects the
    user's message rather than a prompt that quotes it.
    """

    forecasts = True

    def __init__(self, lender: LlmAgent, guard_of: Callable[[Session], str]) -> None:
        self._lender, self._guard_of = lender, guard_of
        name = lender.model.model if isinstance(lender.model, BaseLlm) else lender.model
        self._deriver = LLMGoalDeriver(self._call_llm, name)
        self._planner = LLMPlanner(self._call_llm, name)
        self._warned = False

    async def derive(self, session: Session) -> list[Goal]:
        return await (self._deriver if self._may(session) else LiteralGoalDeriver()).derive(session)

    async def generate(self, session: Session, agents: Sequence[str]) -> Plan:
        planner = self._planner if self._may(session) else PassthroughPlanner()
        return await planner.generate(session, agents)

    async def refine(self, session: Session, agents: Sequence[str], cause: Finding) -> Plan | None:
        return await self._planner.refine(session, agents, cause) if self._may(session) else None

    def _may(self, session: Session) -> bool:
        if (guard := self._guard_of(session)) and not self._warned:
            self._warned = True
            logger.warning(
                "%s runs with no plan, as planning would send the user's words to its model past "
                "%s. To choose for yourself, give wrap a planner, call_llm or model.",
                session.agent,
                guard,
            )
        return not guard

    async def _call_llm(self, system_prompt: str, user_prompt: str, model: str) -> str:
        llm = self._lender.canonical_model
        request = LlmRequest(
            model=llm.model,
            contents=[content.user_says(user_prompt)],
            config=types.GenerateContentConfig(system_instruction=system_prompt),
        )
        async with current_gate().model_call(llm.model) as call:
            responses = [response async for response in llm.generate_content_async(request)]
            content.record(call, responses)
        return "".join(content.text_of(r.content) for r in responses if not r.partial)
