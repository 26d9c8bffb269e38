"""Errors as replies: `{"detail": ...}` from the API, and `google.rpc.Status` from OTLP."""

from collections.abc import Mapping, Sequence

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from google.protobuf.message import Message
from google.rpc import code_pb2, status_pb2  # type: ignore[import-untyped]
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse, Response

from pilothouse.model.errors import UsageError
from pilothouse.model.text import clean
from pilothouse.otlp import jsonform
from pilothouse.otlp.problems import BadRequest
from pilothouse.server.access.denied import Denied
from pilothouse.server.agents import RETRY_SECONDS
from pilothouse.store.errors import Conflict, NotFound, Unavailable

JSON, PROTOBUF = "application/json", "application/x-protobuf"

_STATUSES: dict[type[Exception], int] = {
    BadRequest: 400,
    ClientDisconnect: 400,
    NotFound: 404,
    Conflict: 409,
    UsageError: 422,
    Unavailable: 503,
}
_CODES = {
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    404: code_pb2.NOT_FOUND,
    413: code_pb2.RESOURCE_EXHAUSTED,
    500: code_pb2.INTERNAL,
    503: code_pb2.UNAVAILABLE,
}


def media_type(request: HTTPConnection) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def otlp_reply(
    request: HTTPConnection,
    message: Message,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """In the request's own encoding."""
    if media_type(request) == JSON:
        return JSONResponse(jsonform.write(message), status, headers)
    return Response(message.SerializeToString(), status, headers, PROTOBUF)


def problem(
    request: HTTPConnection, status: int, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    detail = clean(detail)
    if status == 503:
        headers = {"Retry-After": str(RETRY_SECONDS)}
    if request.scope["path"].startswith("/v1/"):
        code = _CODES.get(status, code_pb2.INVALID_ARGUMENT)
        return otlp_reply(request, status_pb2.Status(code=code, message=detail), status, headers)
    return JSONResponse({"detail": detail}, status, headers)


def install(app: FastAPI) -> None:
    for kind in (*_STATUSES, Denied, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _reply)


async def _reply(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problem(request, error.status_code, error.detail, error.headers)
    if isinstance(error, Denied):
        return problem(request, error.status, str(error), error.headers)
    if isinstance(error, RequestValidationError):
        return problem(request, 422, _invalid(request, error))
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return problem(request, status, str(error))
    return problem(request, 500, "The server failed. Its log says why.")


def _invalid(request: Request, error: RequestValidationError) -> str:
    if request.method in ("POST", "PUT", "PATCH") and media_type(request) != JSON:
        return f"Send the body as JSON, with the header Content-Type: {JSON}."
    return " ".join(_sentence(each["loc"], each["msg"]) for each in error.errors()[:5])


def _sentence(place: Sequence[int | str], message: str) -> str:
    field, said = ".".join(map(str, place[1:])), message.removeprefix("Value error, ")
    if field or said == message:  # Our own checks of a whole body say what they are about.
        said = f"{field or place[0]}: {said}"
    return said if said.endswith((".", "?")) else f"{said}."
