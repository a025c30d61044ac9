"""Overrides: opening or closing a window by hand, or rerunning a step. Each takes two operators."""

from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Literal
from uuid import UUID

from actors.business_day import sessions
from actors.rules.refusals import Conflict, Forbidden, Invalid, Missing
from storage.model.operator.rails import RailSession, SessionState
from storage.postgres.database import Transaction
from storage.tables.installation import jobs
from storage.tables.rails import override_requests, rail_days
from storage.tables.rails.override_requests import Action, Override
from storage.tables.rails.rail_days import Day, LogLine, Step
from timers.rails import Rail

APPROVE_WITHIN = timedelta(hours=1)

OverrideState = Literal["waiting", "approved", "withdrawn", "expired"]


async def request(
    tx: Transaction, action: Action, rail: Rail, business_date: date, subject: str, reason: str
) -> Override:
    """Store an override for a second operator to approve."""
    await _effect(tx, action, rail, business_date, subject)  # refused now if it could not be done
    return await override_requests.request_override(
        tx, action, rail, business_date, subject, reason
    )


async def approve(tx: Transaction, operator: str, override_id: UUID) -> Override:
    """Carry out an override that another operator requested within the last hour."""
    override = await _lock_waiting(tx, override_id)
    if override.requested_by.casefold() == operator.casefold():
        raise Forbidden(None, "You asked for this override. A second operator must approve it.")
    action, rail, subject = override.action, override.rail, override.subject
    day, changed = await _effect(tx, action, rail, override.business_date, subject)
    line = LogLine(
        tx.now, f"{override.requested_by} and {operator}", f"{action} {subject}: {override.reason}"
    )
    await rail_days.save(tx, replace(day, log=(*day.log, line)))
    await rail_days.save_sessions(tx, changed)
    await sessions.advance_states(tx, rail)
    await jobs.hurry(tx, [rail])
    return await override_requests.approve_override(tx, override_id)


async def withdraw(tx: Transaction, override_id: UUID) -> Override:
    """Take back a request, or turn down another operator's."""
    await _lock_waiting(tx, override_id)
    return await override_requests.withdraw(tx, override_id)


def state_of(override: Override, now: datetime) -> OverrideState:
    if override.approved_by or override.withdrawn_by:
        return "approved" if override.approved_by else "withdrawn"
    return "expired" if now - override.requested_at > APPROVE_WITHIN else "waiting"


def existing(override: Override | None) -> Override:
    if override is None:
        raise Missing("id", "There is no such override. Check its id.")
    return override


async def _lock_waiting(tx: Transaction, override_id: UUID) -> Override:
    override = existing(await override_requests.lock_override(tx, override_id))
    refusals = {
        "approved": f"{override.approved_by} has already approved this override.",
        "withdrawn": f"{override.withdrawn_by} has withdrawn this override.",
        "expired": "This override was asked for over an hour ago. Ask again if it is still needed.",
    }
    if refusal := refusals.get(state_of(override, tx.now)):
        raise Conflict(None, refusal)
    return override


async def _effect(
    tx: Transaction, action: Action, rail: Rail, business_date: date, subject: str
) -> tuple[Day, list[RailSession]]:
    """Return the day and the sessions as the override would leave them, or refuse it."""
    await rail_days.lock_planning(tx, rail)
    if (day := await rail_days.lock(tx, rail, business_date)) is None:
        raise Invalid(
            "business_date",
            f"The {rail} rail has no sessions on that date. Give a date that has some.",
        )
    if action is Action.RERUN:
        steps = [*Step, None]
        if steps.index(Step(subject)) > steps.index(day.next_step):
            raise Conflict("step", f"That step has not run yet. The next step is {day.next_step}.")
        return replace(day, next_step=Step(subject)), []
    if not rail.has_windows:
        raise Invalid(
            "rail", f"The {rail} rail runs without a break, so it has nothing to {action}."
        )
    named = {s.name: s for s in await rail_days.sessions(tx, rail, business_date, business_date)}
    if (session := named.get(subject)) is None:
        raise Invalid("window", f"There is no such window. Give one of {', '.join(named)}.")
    if tx.now >= session.hard_cutoff:
        raise Conflict(
            "window", "The window's hard cutoff has passed, and nothing goes after that."
        )
    if session.takes_payments(tx.now) if action is Action.OPEN else session.stopped:
        raise Conflict(
            "window", f"The window is already {'open' if action is Action.OPEN else 'closed'}."
        )
    if action is Action.CLOSE:
        return day, [replace(session, stopped=True)]
    return day, [replace(session, state=SessionState.OPEN, stopped=False, reopened=session.stopped)]
