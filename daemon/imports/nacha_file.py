"""Importing a Nacha file of payments, from the command and from the API alike.

It is read twice. The first reading checks its controls and works out its identity, so a file that
is wrong, or has come before, is answered at once. The second loads it, in the caller's transaction.
Where its user has other entries for about the same date, a further reading compares it with those.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from functools import partial
from hashlib import sha256
from itertools import islice
from uuid import UUID

import orjson

from actors.commands.batches import entries, loading
from actors.commands.batches.loading import BatchLoader, DatedEntry
from actors.commands.batches.repeats import RepeatCheck
from actors.commands.batches.replacements import ReplacedBatch
from actors.commands.methods.providers import MethodProviders
from actors.commands.money_back.imported_reversals import ReversalLoader
from actors.commands.money_back.reversals import Reverser
from actors.commands.user_transaction import UserTransaction
from actors.rules import validation
from actors.rules.refusals import Conflict, Invalid
from actors.rules.schedules import intake
from daemon.imports.nacha_order import NachaImport, Report
from daemon.imports.nacha_origination import (
    check_daily_limit,
    check_originator,
    core_accounts_of,
    needs_approval,
    record_origination,
)
from daemon.imports.nacha_survey import Survey, refused, surveyed
from daemon.store import Store
from gateway.nacha.reading import ParsedEntry, Reader
from storage.model.conditions import Funding
from storage.postgres.database import Transaction
from storage.tables.installation import installation
from storage.tables.payments import batches
from storage.tables.payments.batches import Batch
from storage.tables.users import users
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail
from timers.timetable import Timetable

_CHUNK = 250


async def import_payments(
    tx: Transaction,
    store: Store,
    providers: MethodProviders,
    order: NachaImport,
    on_progress: Callable[[int], None] = lambda _: None,
) -> Report:
    """Import a Nacha file as one batch, in the caller's transaction.

    The caller rolls a dry run back. A real import is refused if there is any finding.
    """
    survey, timetable = await surveyed(store, order), (await store.reference_cache.of(tx)).timetable
    validation.check_served(Rail.ACH, timetable, "file")
    totals = survey.totals
    report = Report(
        survey.payments, 0, totals.debit_cents, totals.credit_cents, totals.batches, totals.entries
    )
    await installation.begin_import(tx, store.vault)
    old = order.replaces and await batches.get(tx, order.user_id, order.replaces)
    replaced = await ReplacedBatch.read(tx, old) if old else None
    batch_id, known = await _make_way(tx, order, survey)
    if known:
        notes = [await _came_before(tx, known)]
        remedy = f"To change it, give --replaces {known.id}, or `replaces` in the API."
        notes += [f"{ignored} {remedy}" for ignored in _not_applied(order, survey, known)]
        if order.reversal_reason:
            notes.append("Its reversals keep the reason that they were given then.")
        if order.metadata and order.metadata != known.metadata:
            notes.append("That batch keeps its metadata. Change it with PATCH /v1/batches/{id}.")
        if order.replaces == known.id:
            notes.append("This file is the same as that batch, so nothing was replaced.")
        return Report(0, known.entries, 0, 0, totals.batches, totals.entries, batch_id, notes=notes)

    today = local_date(tx.now, RAIL_ZONE)
    dates = _value_dates(survey, order.value_date, today, timetable)
    user, calendar = await users.get(tx, order.user_id), timetable.calendar(Rail.ACH)
    check_daily_limit(survey, dates, user)
    await check_originator(tx, store, order, survey, user)
    read_again = partial(_read_again, order, dates)
    stated = [day for day in dates if day]
    repeats = RepeatCheck(tx, store.vault, calendar, user, [*stated, *dates.values()], read_again)
    if survey.reversals:  # these come first, since the file may pay again what they take back
        await _reverse(tx, store, order, batch_id, survey)
    if dates and not order.allow_repeat:
        survey.add_repeat(await repeats.against_batches(survey.file_id))
    if survey.payments and (order.dry_run or not survey.findings):
        await users.add(tx, [user])
        intake.check_user(user)
        account, report.batch_id = order.funding_account, batch_id
        funding = Funding(account, order.wait_days, f"batch {batch_id}") if account else None
        core_account_ids = await core_accounts_of(tx, order)
        loader = BatchLoader(
            tx, providers, store.vault, timetable, user, batch_id, funding, core_account_ids
        )
        await _load(loader, order, dates, survey, report, on_progress)
        if dates and report.added and not order.allow_repeat:
            survey.add_repeat(await repeats.against_recovered(report.unchanged))
        about = (survey.company_name, min(dates.values(), default=today), survey.payments)
        sums = (totals.debit_cents, totals.credit_cents)
        batch = Batch(user.id, batch_id, tx.now, *about, *sums, order.value_date)
        batch = replace(
            batch,
            file_id=survey.file_id,
            last_stated_date=max(stated, default=None),
            terms_digest=_terms_digest(order, survey),
            replaces=order.replaces,
            metadata=order.metadata,
        )
        await batches.add(tx, batch)
        if not (dates or survey.findings):
            await batches.add_up(tx, user.id, batch_id)
        await record_origination(tx, order, survey, batch)
        report.waiting_for = "approval" if needs_approval(survey, user) else None
        if not (order.allow_repeat or survey.findings):
            survey.add_repeat(await repeats.against_other_users(batch))
        if replaced and not survey.findings:
            survey.notes.add((1, await replaced.check(tx, batch)))
    report.findings, report.notes = survey.findings.said(), survey.notes.said()
    if report.findings and not order.dry_run:
        raise refused(report.findings, is_repeat=survey.is_repeat)
    return report


async def _make_way(
    tx: Transaction, order: NachaImport, survey: Survey
) -> tuple[UUID, Batch | None]:
    """Cancel the batch that the file replaces, if any, and identify the file's own."""
    digest = survey.digest.to_bytes(40)
    identify = partial(
        loading.identify, tx, order.user_id, digest, order.value_date, order.replaces
    )
    batch_id, known = await identify()
    if order.replaces is None:
        return batch_id, known
    if known and known.replaces == order.replaces:
        if _not_applied(order, survey, known):
            raise Conflict(
                "replaces", f"This batch has been replaced already. Name batch {known.id} instead."
            )
        return batch_id, known
    old = await loading.find(tx, order.user_id, order.replaces, "replaces")
    if not survey.payments:
        raise Invalid("replaces", "This file has no payments. To drop a batch, cancel it.")
    as_it_was = (old.given_date, old.terms_digest) == (
        order.value_date,
        _terms_digest(order, survey),
    )
    if old == known and as_it_was:
        return batch_id, known  # an identical file changes nothing
    await loading.cancel_for_replacement(tx, old, batch_id)
    return await identify()


def _terms_digest(order: NachaImport, survey: Survey) -> bytes:
    """Digest all that the payments keep, including what does not identify an entry."""
    in_core = [order.funded_from, order.credited_to]
    funding = orjson.dumps((order.funding_account, order.wait_days, *(in_core * any(in_core))))
    return sha256(survey.wording.to_bytes(40) + funding).digest()


def _not_applied(order: NachaImport, survey: Survey, known: Batch) -> list[str]:
    """Say what the import asks for that the batch with the same entries does not have."""
    said, day = [], order.value_date
    has_that_date = day == known.given_date or (not known.given_date and {day} == set(survey.dates))
    if day and not has_that_date:
        said.append(f"The value date {day} was ignored, and that batch is for {known.value_date}.")
    if known.terms_digest not in (None, _terms_digest(order, survey)):
        said.append(
            "This file's names, descriptions or funding differ from that batch's, and were ignored."
        )
    return said


def _value_dates(
    survey: Survey, new: date | None, today: date, timetable: Timetable
) -> dict[date | None, date]:
    """Map each of the file's effective dates to a value date.

    A new date takes the place of those that have passed or, if none has, of all.
    """
    if new:
        intake.check_not_past(new, today, "value_date")
    past = {day for day in survey.dates if day is None or day < today}
    for day in past if new is None else ():
        fault = f"Its effective date, {day}, has passed" if day else "It has no effective date"
        remedy = "Give a new one with --value-date, or `value_date` in the API"
        survey.findings.add((survey.dates[day], f"{fault}. {remedy}."))
    replaced = past or (survey.dates.keys() if new else set())
    new = new or timetable.calendar(Rail.ACH).shift(today, 2)  # so that a dry run can go on
    return {day: new if day is None or day in replaced else day for day in survey.dates}


async def _load(
    loader: BatchLoader,
    order: NachaImport,
    dates: dict[date | None, date],
    survey: Survey,
    report: Report,
    on_progress: Callable[[int], None],
) -> None:
    with order.reader() as reader:
        wanted = _wanted(reader, dates)
        while chunk := list(islice(wanted, _CHUNK)):
            taken = await loader.load(chunk, for_real=not (order.dry_run or survey.findings))
            survey.findings.add(*taken.findings)
            survey.notes.add(*taken.notes)
            survey.is_repeat |= taken.has_repeats
            for placed in taken.unchanged:
                _count_as_unchanged(report, placed)
            on_progress(chunk[-1].placed.line)
    if (reader.totals, bool(reader.flaws)) != (survey.totals, False) and not survey.findings:
        raise refused(["The file changed while it was being read."])


async def _reverse(
    tx: Transaction, store: Store, order: NachaImport, batch_id: UUID, survey: Survey
) -> None:
    user_tx = await UserTransaction.open_long(tx, order.user_id, store.reference_cache, store.vault)
    loader = ReversalLoader(Reverser(user_tx, order.reversal_reason, batch_id), order.allow_repeat)
    note = "This reverses an earlier payment."
    if order.reversal_reason is None:
        note += " With no --reversal-reason, its receiver is told only that that was sent in error."
    with order.reader() as reader:
        reversing = filter(entries.is_reversal, filter(_is_a_payment, reader))
        while chunk := list(islice(reversing, _CHUNK)):
            taken = await loader.load(chunk)
            survey.findings.add(*taken.findings)
            survey.notes.add(*((placed.line, note) for placed in chunk))
            survey.is_repeat |= taken.has_repeats


def _is_a_payment(placed: ParsedEntry) -> bool:
    return not (placed.entry.is_prenote or entries.why_unsupported(placed))


def _wanted(reader: Reader, dates: dict[date | None, date]) -> Iterator[DatedEntry]:
    for placed in filter(_is_a_payment, reader):
        if not entries.is_reversal(placed):
            yield DatedEntry(placed, dates[entries.stated_date(placed)])


@contextmanager
def _read_again(
    order: NachaImport, dates: dict[date | None, date]
) -> Iterator[Iterator[DatedEntry]]:
    with order.reader() as reader:
        yield _wanted(reader, dates)


def _count_as_unchanged(report: Report, placed: ParsedEntry) -> None:
    report.added, report.unchanged = report.added - 1, report.unchanged + 1
    report.credit_cents -= placed.entry.amount_cents * placed.entry.is_credit
    report.debit_cents -= placed.entry.amount_cents * (not placed.entry.is_credit)


async def _came_before(tx: Transaction, batch: Batch) -> str:
    said = f"These entries came on {local_date(batch.created_at, RAIL_ZONE)}, as batch {batch.id}."
    if await batches.is_unpaid(tx, batch):
        is_reversed = (await batches.reversal_sums(tx, batch)).reversed_cents
        fate = "They were paid, and a reversal was asked for" if is_reversed else "None was paid"
        return f"{said} {fate}. To send them after all, give them a value date."
    return said
