"""The manual's recipes, run as they are written, and the OpenAPI document that one is built on."""

import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
import trio
from jsonschema import Draft202012Validator

from daemon.api.reference.document import operations
from tests.rig.extras import CLIENT_GENERATOR, ROOT, needs
from tests.rig.receivers import open_receiver

PATH = f"{CLIENT_GENERATOR}:{Path(sys.executable).parent}:/usr/bin:/bin"


def blocks(recipe, language, section=None):
    """With a `section`, only its blocks and those that come before the first heading."""
    text = (ROOT / "docs" / "recipes" / f"{recipe}.md").read_text()
    if section:
        opening, *sections = text.split("\n## ")
        (chosen,) = (each for each in sections if each.startswith(section))
        text = opening + chosen
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


async def run(recipe, world, python, section=None):
    """Returns all that its commands and its program print."""
    daemon, script = world.running[0].daemon, blocks(recipe, "sh")
    script = script.replace("http://127.0.0.1:8080", daemon.api_url)
    script = script.replace("http://127.0.0.1:9090", daemon.admin_url)
    (world.folder / "recipe.py").write_text(blocks(recipe, "python", section))
    done = await trio.run_process(
        ["bash", "-ec", f"{script}{python} recipe.py"],
        cwd=world.folder,
        env={"PATH": PATH, "DULY_DATA_DIR": str(world.folder), "HOME": str(world.folder)},
        capture_stdout=True,
        capture_stderr=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr.decode()
    return (done.stdout + done.stderr).decode()


@needs(CLIENT_GENERATOR.exists(), "openapi-python-client")
async def test_a_client_is_generated_with_no_warning_and_runs_the_subscription(world):
    said = await run("subscription", world, CLIENT_GENERATOR / "python")
    assert said == f"Generating duly_client\n{blocks('subscription', 'text')}"
    assert (world.folder / "duly_client" / "api" / "batches" / "import_batch.py").exists()
    assert await world.findings() == []


@pytest.mark.parametrize(
    "section", ["Loan autopay", "Bill pay", "A business payroll", "A stop payment", "Month end"]
)
async def test_each_recipe_for_a_bank_prints_what_the_manual_shows(core_world, section):
    (core_world.folder / "etc").symlink_to(ROOT / "etc")
    said = await run("for-a-bank", core_world, sys.executable, section)
    assert said == blocks("for-a-bank", "text", section)
    assert await core_world.findings() == []


async def test_a_database_of_ones_own_keeps_in_step_even_across_a_restore(world):
    async def assert_in_step():
        await run("own-database", world, sys.executable)
        with closing(sqlite3.connect(world.folder / "payments.sqlite")) as db:
            kept = sorted(db.execute("select id, amount_cents, state from payments"))
        listed = await world.service(None).payments()
        assert kept == sorted((p["id"], p["amount_cents"], p["state"]) for p in listed)

    service = world.service()
    path = await service.monthly("2027-01-05")
    await assert_in_step()
    backup = world.database.dump()
    await service.patch(path, {"start": "2027-01-06", "amount_cents": 1200})
    await world.service("u2").pay(value_date="2027-03-01")
    await assert_in_step()
    await world.restore(backup)
    await assert_in_step()


def check(document, schema, value):
    Draft202012Validator(schema | {"components": document["components"]}).validate(value)


async def test_every_field_is_described_and_every_example_fits_its_schema(world):
    document = await world.user(token="").get("/openapi.json")
    schemas = document["components"]["schemas"]
    fields = [each for schema in schemas.values() for each in schema.get("properties", {}).values()]
    listed = [operation for _, operation in operations(document)]
    parameters = [each for operation in listed for each in operation.get("parameters", ())]
    for each in (*schemas.values(), *fields, *listed, *parameters):
        assert each["description"].endswith("."), each
        for example in each.get("examples", ()):
            check(document, each, example)
    for operation in listed:
        for name in re.findall(r"schemas/(\w+)", str(operation.get("requestBody"))):
            assert schemas[name]["examples"]


async def test_a_key_is_marked_as_required_exactly_where_a_request_without_one_is_refused(world):
    service, paid = world.service(), await world.paid_by_card()
    document = await service.get("/openapi.json")
    schemas = document["components"]["schemas"]
    for heading, operation in operations(document):
        for key in (p for p in operation.get("parameters", ()) if p["name"] == "Idempotency-Key"):
            named = re.findall(r"schemas/(\w+)", str(operation.get("requestBody")))
            body = schemas[named[0]]["examples"][0] if named else None
            reply = await service.request(*heading.format(id=paid["id"]).split(), body)
            assert key["required"] == ("Send an Idempotency-Key" in reply.text), heading


async def test_each_webhook_fits_the_schema_that_the_document_gives_it(empty_world):
    world = empty_world
    async with open_receiver() as receiver:
        await world.start(webhooks={"all": receiver.settings["push"] | {"types": "*"}})
        await world.service().monthly("2027-01-05")
        await world.advance("2027-01-05")
    document = await world.service().get("/openapi.json")
    assert {"notice.paid", "payment.settled"} <= {body["type"] for _, body in receiver.calls}
    for _, body in receiver.calls:
        sent = document["webhooks"]["notice" if body["type"].startswith("notice") else "feedItem"]
        check(document, sent["post"]["requestBody"]["content"]["application/json"]["schema"], body)


async def test_the_reference_page_has_every_route_and_loads_nothing_from_outside(world):
    client = world.user(token="")
    page, document = (await client.request("GET", "/docs")).text, await client.get("/openapi.json")
    assert all(heading in page for heading, _ in operations(document))
    assert not re.search(r"<script|https?:|//|@import|url\(", page)
    assert {*re.findall('href="#([^"]+)', page)} <= {*re.findall('id="([^"]+)', page)}
