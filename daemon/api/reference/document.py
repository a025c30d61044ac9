"""Completing the OpenAPI document that FastAPI derives from the routes."""

import tomllib
from collections.abc import Iterator
from datetime import datetime
from importlib.resources import files
from typing import Any

from pydantic import BaseModel

from daemon.api.calls import KEY_HEADER, NEEDS_A_KEY
from daemon.api.feed.items import FeedWebhook
from daemon.api.problems import SCHEMA_REFERENCE
from daemon.api.views.notices import NoticeData

Json = dict[str, Any]


class NoticeWebhook(BaseModel):
    """A notice, as a webhook carries it."""

    type: str
    timestamp: datetime
    data: NoticeData


_WEBHOOKS: dict[str, tuple[type[BaseModel], str]] = {
    "feedItem": (FeedWebhook, "A change, for an endpoint that has chosen its type."),
    "notice": (NoticeWebhook, "A message for you to pass on to a payer."),
}


def complete(document: Json) -> None:
    """Describe each field and parameter, give examples, and say which keys are required."""
    words = tomllib.loads((files(__package__) / "descriptions.toml").read_text("utf-8"))
    document["info"]["description"] = words["introduction"]
    schemas = document["components"]["schemas"]
    _add_webhooks(document)
    for name, schema in schemas.items():
        meanings = words["fields"] | words["schemas"].get(name, {})
        schema.setdefault("description", "One page of a list.")
        if example := words["examples"].get(name):
            schema["examples"] = [example]
        for field, its in schema.get("properties", {}).items():
            its["description"] = its.get("description") or meanings[field]
            if field in words["values"]:
                its["examples"] = [words["values"][field]]
    for _, operation in operations(document):
        needs_a_key = operation.keys() >= NEEDS_A_KEY.keys()
        for parameter in operation.get("parameters", ()):
            name = parameter["name"]
            parameter["description"] = parameter.get("description") or words["parameters"][name]
            if name == KEY_HEADER:  # a header is given or left out, and is never null
                parameter |= {"required": needs_a_key, "schema": parameter["schema"]["anyOf"][0]}


def _add_webhooks(document: Json) -> None:
    document["webhooks"], schemas = {}, document["components"]["schemas"]
    for name, (model, what) in _WEBHOOKS.items():
        schema = model.model_json_schema(ref_template=SCHEMA_REFERENCE, mode="serialization")
        for title, each in (schema.pop("$defs") | {model.__name__: schema}).items():
            schemas.setdefault(title, each)
        body = {
            "application/json": {"schema": {"$ref": SCHEMA_REFERENCE.format(model=model.__name__)}}
        }
        operation = {
            "operationId": f"{name}Webhook",
            "description": f"{what} It is signed as a Standard Webhook, and sent at least once.",
            "requestBody": {"required": True, "content": body},
            "responses": {"2XX": {"description": "Any other answer has it sent again later."}},
        }
        document["webhooks"][name] = {"post": operation}


def operations(document: Json) -> Iterator[tuple[str, Json]]:
    """Yield each operation, after its method and path."""
    for path, verbs in document["paths"].items():
        for verb, operation in verbs.items():
            yield f"{verb.upper()} {path}", operation
