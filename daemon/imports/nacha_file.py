"""Importing a Nacha file of payments, from the command and from the API alike.

It is read twice. The first reading checks its controls and works out its identity, so a file that
is wrong, or has come before, is answered at once. The second loads it, in the caller's transaction.
Where its user has other entries for about the same date, a further reading compares it with those.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from hashlib import sha256
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Literal
from uuid import UUID

import orjson
import trio

from actors.commands.batches import entries, loading
from actors.commands.batches.loading import BatchLoader, DatedEntry, LineMessage
from actors.commands.batches.repeats import RepeatCheck
from actors.commands.batches.replacements import ReplacedBatch
from actors.commands.methods import core_accounts
from actors.commands.methods.providers import MethodProviders
from actors.commands.money_back.imported_reversals import ReversalLoader
from actors.commands.money_back.reversals import Reverser
from actors.commands.originators import submitters
from actors.commands.originators.permissions import Origination
from actors.commands.user_transaction import UserTransaction
from actors.rules import validation
from actors.rules.originators.permissions import OwnCompany
from actors.rules.refusals import Conflict, Invalid
from actors.rules.schedules import intake
from daemon.store import Store
from gateway.money import dollars
from gateway.nacha.reading import ParsedEntry, Reader
from gateway.nacha.records import Totals
from storage.model.conditions import Funding
from storage.model.core import Instruction
from storage.model.payments import Direction
from storage.model.reasons import ReversalReason
from storage.model.users import Metadata, User
from storage.postgres.database import Connection, Transaction
from storage.tables.core import core_transfers
from storage.tables.installation import installation
from storage.tables.originators import approvals, originators
from storage.tables.payments import batches
from storage.tables.payments.batches import Batch
from storage.tables.users import users
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail
from timers.timetable import Timetable

MAX_FILE_BYTES = 200 * 1024**2  # two million entries
TOO_LARGE = "A Nacha file may have up to 200 MiB. Split it, and send each part."

_CHUNK = 250
_KINDS_OF_REMARK = 1000
_BEGINS_AS_NACHA = re.compile(
    rb"(\xef\xbb\xbf)?\s*(101[ 0-9]{10}.{10}[0-9]{6}|5[0-9]{3}[^,;\t\n]{46}[A-Z]{3})"
)


def is_nacha(path: Path) -> bool:
    """Recognize a Nacha file by its suffix or, since banks name them anything, its first record."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".ach" or bool(_BEGINS_AS_NACHA.match(file.read(200)))


@dataclass(frozen=True, slots=True)
class NachaImport:
    """A Nacha file to import, with its user and the import's options."""

    user_id: str
    content: BinaryIO
    encoding: str = "utf-8-sig"
    value_date: date | None = None
    funding_account: str | None = None
    wait_days: int = 0
    dry_run: bool = False
    allow_repeat: bool = False
    replaces: UUID | None = None
    reversal_reason: ReversalReason | None = None
    metadata: Metadata = field(default_factory=dict)
    submitted_by: str | None = None
    funded_from: UUID | None = None  # the core account that its credits are paid from
    credited_to: UUID | None = None  # the one that its debits are paid into

    @contextmanager
    def reader(self) -> Iterator[Reader]:
        """Read the file from its beginning."""
        self.content.seek(0)
        try:
            text = TextIOWrapper(self.content, self.encoding)
        except LookupError:
            raise Invalid("encoding", f"{self.encoding} is not an encoding. Try cp1252.") from None
        try:
            yield Reader(text)
        except UnicodeError:
            name = self.encoding.removesuffix("-sig").upper()
            raise Invalid(
                "encoding", f"This is not {name} text. Name its encoding, like cp1252."
            ) from None
        finally:
            text.detach()


@dataclass(slots=True)
class Report:
    """What the import of a Nacha file added or, in a dry run, would add."""

    added: int = 0
    unchanged: int = 0
    debit_cents: int = 0
    credit_cents: int = 0
    batches: int = 0  # in the file's own sense
    entries: int = 0
    batch_id: UUID | None = None
    waiting_for: Literal["approval"] | None = None
    findings: list[str] = field(default_factory=list)  # a real import is refused for any of these
    notes: list[str] = field(default_factory=list)


class _Remarks:
    """Findings or notes, each given once with its first line and how many more it is true of."""

    def __init__(self) -> None:
        self._lines: dict[str, tuple[int, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._lines)

    def add(self, *remarks: LineMessage) -> None:
        for line, text in remarks:
            if text in self._lines or len(self._lines) < _KINDS_OF_REMARK:
                first, more = self._lines.get(text, (line, -1))
                self._lines[text] = first, more + 1

    def said(self) -> list[str]:
        return [
            f"line {line}{f' and {more:,} more' if more else ''}: {text}"
            for text, (line, more) in sorted(self._lines.items(), key=lambda item: item[1])
        ]


@dataclass(slots=True)
class _Survey:
    """What the first reading of a file finds: its totals, identity, dates and faults."""

    totals: Totals = field(default_factory=Totals)
    digest: int = 0  # the sum of its entries', so that their order does not matter
    wording: int = 0  # the same, with each entry's name and batch header
    payments: int = 0
    reversals: int = 0  # among the payments
    company_name: str = ""
    dates: dict[date | None, int] = field(default_factory=dict)  # each one's first line
    credit_cents: Counter[date | None] = field(default_factory=Counter)  # by date
    file_id: str = ""
    is_repeat: bool = False
    origination: Origination = field(default_factory=Origination)
    findings: _Remarks = field(default_factory=_Remarks)
    notes: _Remarks = field(default_factory=_Remarks)

    def add_repeat(self, finding: str | None) -> None:
        if finding:
            self.is_repeat = True
            self.findings.add((1, finding))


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
    survey, timetable = await _survey(store, order), (await store.reference_cache.of(tx)).timetable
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
    _check_daily_limit(survey, dates, user)
    await _check_originator(tx, store, order, survey, user)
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
        core_account_ids = await _core_account_ids(tx, order)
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
        await _record_origination(tx, order, survey, batch)
        report.waiting_for = "approval" if _needs_approval(survey, user) else None
        if not (order.allow_repeat or survey.findings):
            survey.add_repeat(await repeats.against_other_users(batch))
        if replaced and not survey.findings:
            survey.notes.add((1, await replaced.check(tx, batch)))
    report.findings, report.notes = survey.findings.said(), survey.notes.said()
    if report.findings and not order.dry_run:
        raise _refusal(report.findings, is_repeat=survey.is_repeat)
    return report


async def _make_way(
    tx: Transaction, order: NachaImport, survey: _Survey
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


def _terms_digest(order: NachaImport, survey: _Survey) -> bytes:
    """Digest all that the payments keep, including what does not identify an entry."""
    in_core = [order.funded_from, order.credited_to]
    funding = orjson.dumps((order.funding_account, order.wait_days, *(in_core * any(in_core))))
    return sha256(survey.wording.to_bytes(40) + funding).digest()


def _not_applied(order: NachaImport, survey: _Survey, known: Batch) -> list[str]:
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


async def _survey(store: Store, order: NachaImport) -> _Survey:
    survey, replies = _Survey(), 0
    with order.reader() as reader:
        for placed in reader:
            if reader.totals.entries % _CHUNK == 0:
                await trio.lowlevel.checkpoint()
            replies += placed.entry.reply is not None
            if fault := entries.why_unsupported(placed):
                survey.findings.add((placed.line, fault))
            elif placed.entry.is_prenote:
                survey.notes.add((placed.line, "This is a prenote, and is not sent."))
            if placed.batch and not (placed.entry.reply or placed.entry.is_prenote):
                survey.payments += 1
                dated = entries.digest(store.vault, placed) + placed.batch.effective_date.encode()
                survey.digest += int.from_bytes(sha256(dated).digest())
                words = orjson.dumps((placed.batch, placed.entry.name))
                survey.wording += int.from_bytes(sha256(dated + words).digest())
                survey.company_name = survey.company_name or placed.batch.company_name
                if entries.is_reversal(placed):  # its original decides what date it can have
                    survey.reversals += 1
                    continue
                survey.origination.add(placed)
                stated = entries.effective_date(placed.batch)
                survey.dates.setdefault(stated, placed.line)
                survey.credit_cents[stated] += placed.entry.amount_cents * placed.entry.is_credit
    if header := reader.header:
        survey.file_id = f"{header.date:6}{header.time:4}{header.modifier}"
    survey.totals, flaws = reader.totals, _Remarks()
    all_replies = 0 < replies == reader.totals.entries
    flaws.add(*((f.line, f.detail) for f in reader.flaws if not (f.only_missing and all_replies)))
    if flaws:
        raise _refusal(flaws.said())
    return survey


def _value_dates(
    survey: _Survey, new: date | None, today: date, timetable: Timetable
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


def _check_daily_limit(survey: _Survey, dates: dict[date | None, date], user: User) -> None:
    """Find dates whose credits exceed the daily limit. They go together, so they could never go."""
    if (limit := user.daily_limit_cents) is None:
        return
    cents: Counter[date] = Counter()
    for stated, day in dates.items():
        cents[day] += survey.credit_cents[stated]
    for stated, day in dates.items():
        total = f"The credits for {day} come to {dollars(cents[day])}"
        of_user = f"this user's daily limit of {dollars(limit)}"
        if cents[day] > limit:
            remedy = "A payroll goes whole or waits whole, so raise the limit first"
            survey.findings.add((survey.dates[stated], f"{total}, over {of_user}. {remedy}."))
        elif cents[day]:
            rule = "They go whole or, if other payments have left too little of it, wait whole"
            survey.notes.add((survey.dates[stated], f"{total}, within {of_user}. {rule}."))


def _needs_approval(survey: _Survey, user: User) -> bool:
    threshold_cents, totals = user.approval_over_cents, survey.totals
    is_over = (
        threshold_cents is not None and totals.debit_cents + totals.credit_cents > threshold_cents
    )
    return is_over and bool(survey.dates)


async def _check_originator(
    tx: Transaction, store: Store, order: NachaImport, survey: _Survey, user: User
) -> None:
    """Find what the user may not send, and note what will have to wait."""
    own = OwnCompany(store.originator.company_id, store.originator.company_name)
    survey.findings.add(*await survey.origination.faults(tx, user, own))
    if _needs_approval(survey, user):
        refusal = submitters.no_submitter(user.approval_over_cents or 0)
        if order.submitted_by:
            survey.notes.add((1, "This will not go until a second person approves it."))
        elif order.dry_run:
            survey.findings.add(
                (1, f"{refusal} Give --submitted-by, or `submitted_by` in the API.")
            )
        else:
            raise refusal
    limit_cents, totals = user.exposure_limit_cents, survey.totals
    if limit_cents is not None and totals.debit_cents + totals.credit_cents > limit_cents:
        limit = f"this user's exposure limit of {dollars(limit_cents)}"
        survey.notes.add((1, f"This comes to more than {limit}. What does not fit will wait."))


async def _core_account_ids(conn: Connection, order: NachaImport) -> dict[Direction, UUID]:
    named = {Direction.CREDIT: order.funded_from, Direction.DEBIT: order.credited_to}
    if order.funded_from and order.funding_account:
        raise Invalid("funding_account", "The core checks the balance of `funded_from`. Omit this.")
    return {
        direction: (
            await core_accounts.find(conn, order.user_id, id, validation.core_field(direction))
        ).id
        for direction, id in named.items()
        if id
    }


async def _record_origination(
    tx: Transaction, order: NachaImport, survey: _Survey, batch: Batch
) -> None:
    """Bind a user to their first file's company ids, and record who submitted the batch."""
    if company_ids := survey.origination.company_ids:
        await originators.bind(tx, batch.user_id, company_ids)
    if order.submitted_by:
        await approvals.submit(tx, batch.user_id, "batches", batch.id, order.submitted_by)
    # After a restore, the core may have moved money for this batch already.
    instruction = Instruction(batch.user_id, batch.id, is_batch=True)
    if (
        order.funded_from
        or order.credited_to
        or await core_transfers.of_instructions(tx, [instruction])
    ):
        await core_transfers.add_review(tx, instruction, tx.now)


async def _load(
    loader: BatchLoader,
    order: NachaImport,
    dates: dict[date | None, date],
    survey: _Survey,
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
        raise _refusal(["The file changed while it was being read."])


async def _reverse(
    tx: Transaction, store: Store, order: NachaImport, batch_id: UUID, survey: _Survey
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


def _refusal(lines: list[str], *, is_repeat: bool = False) -> Conflict | Invalid:
    return (Conflict if is_repeat else Invalid)(None, "\n".join([*lines, "Nothing was imported."]))
