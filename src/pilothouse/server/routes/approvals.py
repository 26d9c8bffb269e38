"""Requests that wait for a person, and their answers."""

from functools import partial
from typing import Any

from fastapi import APIRouter

from pilothouse.ingest.controls import answer, seal
from pilothouse.model.control import ControlKind, ControlMessage, misfit
from pilothouse.model.errors import UsageError
from pilothouse.model.masking import MASK
from pilothouse.model.text import to_json
from pilothouse.server.access.auditing import mention
from pilothouse.server.identity import Author
from pilothouse.server.messages import AnswerRequest
from pilothouse.server.routes.parameters import Limit
from pilothouse.server.services import Server
from pilothouse.store.queries import controls
from pilothouse.store.queries.controls import ApprovalState
from pilothouse.views.controls import ApprovalView, approval_view
from pilothouse.views.shape import Page

router = APIRouter(prefix="/api/v1/approvals", tags=["Approvals"])


@router.get("")
def list_approvals(
    server: Server,
    state: ApprovalState | None = None,
    session_id: str | None = None,
    limit: Limit = 200,
    cursor: str | None = None,
) -> Page[ApprovalView]:
    """Oldest first."""
    with server.store.snapshot() as db:
        rows, following = controls.page_of_approvals(db, state, session_id, limit, cursor)
    return Page(items=[approval_view(row) for row in rows], next_cursor=following)


@router.get("/{approval_id:id}")
def get_approval(server: Server, approval_id: str) -> ApprovalView:
    with server.store.snapshot() as db:
        return approval_view(controls.approval(db, approval_id))


@router.post("/{approval_id:id}")
async def answer_approval(
    server: Server, author: Author, approval_id: str, body: AnswerRequest
) -> ApprovalView:
    """The first answer stands. Its author can repeat it; any other is a 409."""
    request = await server.store.read(lambda db: approval_view(controls.approval(db, approval_id)))
    mention(request.session_id, request.tool, body.decision, "edited" if body.arguments else None)
    message = ControlMessage(
        ControlKind(body.decision),
        run_id=request.run_id,
        approval_id=approval_id,
        author=author,
        note=body.note,
        **(_terms(request, body) if body.decision == "approve" else {}),
    )
    if body.decision == "approve" and (problem := misfit(message, request.arguments, request.kind)):
        raise UsageError(problem)
    control = seal(message, server.intake.masker)
    job = partial(answer, approval_id=approval_id, control=control)
    return approval_view(await server.agents.queue(job))


def _terms(request: ApprovalView, body: AnswerRequest) -> dict[str, Any]:
    top_up: Any = body.top_up
    if isinstance(top_up, float):
        if "resource" not in request.arguments:
            raise UsageError('Name what to top up, as in {"tokens": 1000}.')
        top_up = {request.arguments["resource"]: top_up}
    # A tool's arguments may be masked here. Sent back unchanged, the mask would replace a secret.
    shown, given = request.arguments, body.arguments or {}
    edits = {k: v for k, v in given.items() if not (k in shown and _same(v, shown[k]))}
    for name, edit in edits.items():
        if MASK in to_json(edit) and MASK in to_json(shown.get(name)):
            raise UsageError(
                f"Argument {name!r} holds a secret, which the edit would replace with {MASK}. "
                "Type the secret in its place, or leave this argument as it is."
            )
    return {"arguments": edits or None, "answer": body.answer, "top_up": top_up or None}


def _same(given: object, shown: object) -> bool:
    return given == shown and isinstance(given, bool) == isinstance(shown, bool)
