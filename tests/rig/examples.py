"""The conditional schedules that the manual shows, so that the tests run those very documents."""

import re
from pathlib import Path

import orjson

_MANUAL = (Path(__file__).parents[2] / "docs" / "conditions.md").read_text()
_EXAMPLES = [orjson.loads(text) for text in re.findall(r'```json\n(\{"name".*?)```', _MANUAL, re.S)]


async def make(client, example, status=None, using=None, when=None, **changes):
    body = next(each for each in _EXAMPLES if each["name"] == example)
    body = body | {"payment_method_id": using or await client.card()} | changes
    if when:
        body["when"] = body["when"] | when
    return await client.post("/v1/schedules", body, status)
