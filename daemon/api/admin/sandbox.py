"""The admin API, in a sandbox only: moving the clock, the mailbox, and the simulator."""

from datetime import datetime
from email import message_from_bytes, policy
from pathlib import Path
from typing import Any, Literal

import anyio
import httpx
from fastapi import Response
from pydantic import BaseModel

from actors.rules.refusals import Invalid, Missing
from daemon.api.admin.staff import Operator, Staff, staff_router
from daemon.api.admin.status import ClockOut, get_clock
from daemon.api.middleware import TheServices, reply
from daemon.api.pagination import DEFAULT_LIMIT, Limit, Page
from daemon.api.services import Services
from daemon.fields import Instant, Name, Strict
from daemon.sandbox import clock
from gateway.errors import OutcomeUnknown, quotable
from gateway.http_pool import shared_tls_context

router = staff_router(tag="sandbox")

Control = Literal[
    "browser",
    "dispute",
    "refund",
    "refund-failure",
    "renewal",
    "balance",
    "part-return",
    "core-account",
    "faults",
]
_OF_THE_BANK = ("balance", "part-return")


class ClockIn(Strict):
    """Where to move the clock. `advance_to` pays all on the way, and `jump_to` is an outage."""

    advance_to: Instant | None = None
    jump_to: Instant | None = None


class LetterOut(BaseModel):
    """An email in a sandbox's mailbox."""

    name: str
    at: datetime
    to: str
    subject: str
    text: str
    attachments: list[str]


@router.post("/clock", operation_id="moveClock", response_model=ClockOut)
async def move_clock(services: TheServices, operator: Operator, body: ClockIn) -> Response:
    database, engine = services.store.database, services.engine
    if body.advance_to and not body.jump_to:
        await clock.advance_to(database, engine, body.advance_to)
    elif body.jump_to and not body.advance_to:
        await clock.jump_to(database, engine, body.jump_to)
    else:
        raise Invalid("advance_to", "Give one of `advance_to` and `jump_to`.")
    return await get_clock(services, operator)


@router.post("/simulator/{control}", operation_id="controlSimulator")
async def control_simulator(
    services: TheServices, _: Operator, control: Control, body: dict[str, Any]
) -> Response:
    """Do what only a payer's browser, a bank or a provider could. The manual has each body."""
    settings = services.settings
    url = settings.bank.url if control in _OF_THE_BANK else settings.card.url
    headers = {"Sandbox-Time": services.store.clock.now().isoformat()}
    try:
        async with httpx.AsyncClient(
            base_url=str(url), verify=shared_tls_context(), trust_env=False
        ) as client:
            answer = await client.post(f"sandbox/{control}", json=body, headers=headers)
    except httpx.HTTPError:
        raise OutcomeUnknown("the simulator does not answer") from None
    if answer.is_error:
        raise Invalid(None, f"The simulator refused this: {quotable(answer.text)}")
    return Response(answer.content, media_type="application/json")


@router.get("/mail", operation_id="listMail", response_model=Page[LetterOut])
async def list_mail(
    services: TheServices, _: Staff, limit: Limit = DEFAULT_LIMIT, cursor: Name | None = None
) -> Response:
    """List the emails in the sandbox's mailbox, newest first."""

    def read() -> Page[LetterOut]:
        paths = [path for path in _letters(services) if cursor is None or path.name < cursor]
        next_cursor = paths[limit - 1].name if paths[limit:] else None
        return Page(data=list(map(_view, paths[:limit])), next_cursor=next_cursor)

    return reply(await anyio.to_thread.run_sync(read))


@router.get("/mail/{name}", operation_id="getMail", response_model=LetterOut)
async def get_mail(services: TheServices, _: Staff, name: Name) -> Response:
    paths = await anyio.to_thread.run_sync(_letters, services)
    if path := next((path for path in paths if path.name == name), None):
        return reply(await anyio.to_thread.run_sync(_view, path))
    raise Missing("name", "There is no such letter. Check its name.")


def _letters(services: Services) -> list[Path]:
    return sorted((services.settings.data_dir / "mail").glob("*.eml"), reverse=True)


def _view(path: Path) -> LetterOut:
    mail = message_from_bytes(path.read_bytes(), policy=policy.default)
    plain = mail.get_body(("plain",))
    return LetterOut(
        name=path.name,
        at=mail["Date"].datetime,
        to=str(mail["To"]).encode(errors="surrogateescape").decode(),
        subject=str(mail["Subject"]),
        text=plain.get_content() if plain else "",
        attachments=[part.get_filename("") for part in mail.iter_attachments()],
    )
