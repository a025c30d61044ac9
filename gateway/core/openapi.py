"""The core's contract as an OpenAPI document, made from the models that Duly itself uses."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from gateway.core.contract import CALLS, CoreError

_REFERENCE = "#/components/schemas/{model}"
_HEADERS = {
    "webhook-id": "Unique to this request.",
    "webhook-timestamp": "When it was signed, in seconds since 1970.",
    "webhook-signature": "`v1,` and the base64 of an HMAC-SHA256 of the id, timestamp and body.",
}


def document() -> dict[str, Any]:
    models: list[type[BaseModel]] = [
        CoreError,
        *(model for asked, answer, _ in CALLS.values() for model in (asked, answer)),
    ]
    _, schemas = models_json_schema([(m, "validation") for m in models], ref_template=_REFERENCE)
    return {
        "openapi": "3.1.0",
        "info": {"title": "The core, as Duly calls it", "version": "1"},
        "paths": {f"/{name}": {"post": _operation(name)} for name in CALLS},
        "components": {"schemas": schemas["$defs"]},
    }


def _operation(name: str) -> dict[str, Any]:
    asked, answer, summary = CALLS[name]
    responses = {
        "200": {"description": "What the core has now.", **_json(answer)},
        "401": {"description": "The signature is wrong, or is over five minutes old."},
    }
    if name == "list":
        responses["422"] = {"description": "There is no such account.", **_json(CoreError)}
    return {
        "operationId": name,
        "summary": summary,
        "parameters": [
            {"name": header, "in": "header", "required": True, "description": meaning}
            | {"schema": {"type": "string"}}
            for header, meaning in _HEADERS.items()
        ],
        "requestBody": {"required": True, **_json(asked)},
        "responses": responses,
    }


def _json(model: type[BaseModel]) -> dict[str, Any]:
    schema = {"$ref": _REFERENCE.format(model=model.__name__)}
    return {"content": {"application/json": {"schema": schema}}}
