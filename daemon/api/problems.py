"""Errors as RFC 9457 problems."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any
from zoneinfo import ZoneInfoNotFoundError

import orjson
import structlog
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from actors.rules.refusals import Conflict, Forbidden, Gone, Invalid, Missing, Refusal
from daemon.errors import sole_cause
from daemon.fields import explain
from gateway.errors import AccountTrouble, OutcomeUnknown
from storage.errors import DamagedRow, Unavailable
from storage.file_record import RecordError

log = structlog.get_logger()

MEDIA_TYPE = "application/problem+json"
_STATUSES = {Invalid: 422, Conflict: 409, Missing: 404, Forbidden: 403, Gone: 410}
_MAX_ERRORS = 20
SCHEMA_REFERENCE = "#/components/schemas/{model}"


class FieldError(BaseModel):
    """What is wrong with one field of a request."""

    field: str
    detail: str


class Problem(BaseModel):
    """An error, as RFC 9457 describes it."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[FieldError]


def schemas() -> dict[str, Any]:
    """Return the schemas that `documented` refers to, for an OpenAPI document's components."""
    schema = Problem.model_json_schema(ref_template=SCHEMA_REFERENCE)
    return {**schema.pop("$defs"), "Problem": schema}


def documented() -> dict[int | str, dict[str, Any]]:
    """Describe the error responses for OpenAPI. Given our 4XX, FastAPI leaves out its own 422."""
    content = {MEDIA_TYPE: {"schema": {"$ref": SCHEMA_REFERENCE.format(model="Problem")}}}
    return {
        "4XX": {"description": "Refused. Nothing was changed.", "content": content},
        "503": {"description": "Send it again, with the same Idempotency-Key.", "content": content},
    }


def as_problem(raised: Exception) -> Response:
    """Turn any exception into its response. An unexpected one is logged, and becomes a 500."""
    error = sole_cause(raised)
    if isinstance(error, Refusal):
        status = _STATUSES[type(error)]
        if error.field is None:
            return _problem(status, str(error))
        return _about_fields(status, [(error.field, str(error))])
    if isinstance(error, RequestValidationError):
        # The first part of a location says only where: body, query, path or header.
        errors = [{**e, "loc": e["loc"][1:] or e["loc"]} for e in error.errors()[:_MAX_ERRORS]]
        in_path = error.errors()[0]["loc"][0] == "path"
        return _about_fields(404 if in_path else 422, explain(errors))
    if isinstance(error, HTTPException):
        return _problem(error.status_code, error.detail, headers=error.headers)
    if isinstance(error, OutcomeUnknown | RecordError):  # the database logs its own failures
        log.warning("a request could not be served", error=type(error).__name__, cause=str(error))
    if isinstance(error, AccountTrouble):
        detail = "A provider is refusing this site's own account. An operator must put that right."
        return _problem(503, detail, headers={"Retry-After": "60"})
    if isinstance(error, Unavailable | OutcomeUnknown | RecordError):
        culprit = "The database" if isinstance(error, Unavailable) else "A service that Duly needs"
        detail = f"{culprit} is not answering. Try again shortly, with the same Idempotency-Key."
        return _problem(503, detail, headers={"Retry-After": "1"})
    log.error("a request failed", exc_info=error)
    if isinstance(error, DamagedRow | ZoneInfoNotFoundError):
        return _problem(500, f"An operator must correct what is stored: {error.args[0]}.")
    return _problem(500, "Something went wrong in Duly. Its log has the cause.")


def _about_fields(status: int, errors: Sequence[tuple[str, str]]) -> Response:
    return _problem(status, " ".join(f"{field}: {detail}" for field, detail in errors), errors)


def _problem(
    status: int,
    detail: str,
    errors: Sequence[tuple[str, str]] = (),
    headers: Mapping[str, str] | None = None,
) -> Response:
    problem = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail,
        errors=[FieldError(field=field, detail=detail) for field, detail in errors],
    )
    return Response(orjson.dumps(problem.model_dump()), status, headers, MEDIA_TYPE)
