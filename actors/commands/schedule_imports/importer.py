"""Loading schedules in bulk, a chunk at a time, inside the caller's one transaction."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from uuid import UUID, uuid4

import orjson
import trio

from actors.commands.methods.accounts import AccountDrafts, NewAccount, why_barred, why_outdated
from actors.commands.methods.providers import MethodProviders
from actors.commands.originators import submitters
from actors.commands.schedule_imports.rows import (
    AddedSchedule,
    LoadedRows,
    Missed,
    SavedCard,
    ScheduleRow,
)
from actors.commands.upcoming import next_payments
from actors.rules.refusals import Conflict, Invalid, Refusal
from actors.rules.schedules import edits, intake
from actors.rules.schedules.plan import SchedulePlan, timing_for
from storage.crypto.vault import Vault
from storage.model import identity
from storage.model.methods import MethodStatus, MethodType, PaymentMethod
from storage.model.payments import Direction
from storage.model.schedules import Schedule
from storage.model.users import User
from storage.model.writes import Writes
from storage.postgres.database import Transaction
from storage.tables.originators import approvals
from storage.tables.payments import schedules
from storage.tables.payments.schedules import PriorImport
from storage.tables.payments.writes import flush
from storage.tables.users import account_corrections, methods, people, users
from timers.calendars import ONE_DAY
from timers.local import DEFAULT_ZONE, local_date
from timers.timetable import Timetable

_PAID_AHEAD = timedelta(days=731)
_MOST_BEHIND = timedelta(days=92)  # so that a mistyped year cannot pay a year's dates at once
_ROWS_BETWEEN_PAUSES = 16


class ScheduleImporter:
    """Imports rows of schedules, writing each chunk while the next is being checked.

    Call `flush` at the end, to write the last chunk.
    """

    def __init__(
        self,
        tx: Transaction,
        vault: Vault,
        timetable: Timetable,
        *,
        providers: MethodProviders,
        missed: Missed | None,
        submitted_by: str | None,
    ) -> None:
        self._tx = tx
        self._vault = vault
        self._timetable = timetable
        self._providers = providers
        self._missed = missed
        self._submitted_by = submitted_by
        self._unwritten: _Chunk | None = None

    async def load(self, rows: Sequence[ScheduleRow], *, for_real: bool) -> LoadedRows:
        """Check a chunk of rows, which the next `load` or `flush` writes.

        Without `for_real`, new accounts get no real tokens, and the caller must roll back.
        """
        if self._unwritten and self._unwritten.bears_on(rows):
            await self.flush()
        chunk = await self._read(rows)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.flush)
            await chunk.take_all()
        for method_id, block in (await chunk.drafts.barred(self._tx)).items():
            refusal = Conflict("account_number", why_barred(block))
            chunk.loaded.refused.append((chunk.account_lines[method_id], refusal))
        outdated = await account_corrections.of_methods(self._tx, chunk.drafts.methods.values())
        for method_id, correction in outdated.items():
            refusal = Conflict("account_number", why_outdated(correction))
            chunk.loaded.refused.append((chunk.account_lines[method_id], refusal))
        if for_real and not chunk.loaded.refused:
            chunk.loaded.refused += await chunk.drafts.tokenise()
        self._unwritten = chunk
        return chunk.loaded

    async def flush(self) -> None:
        chunk, self._unwritten = self._unwritten, None
        if chunk:
            await users.add(self._tx, list(chunk.new_users.values()))
            await users.add_profiles(self._tx, list(chunk.new_profiles.values()))
            written = (chunk.new_users | chunk.new_profiles).values()
            await people.index(self._tx, self._vault, [u for u in written if u.sealed_profile])
            await methods.add(self._tx, list(chunk.new_cards.values()))
            await chunk.drafts.write(self._tx)
            await flush(self._tx, chunk.writes)
            for key in chunk.submitted:
                await approvals.submit(self._tx, *key)

    async def _read(self, rows: Sequence[ScheduleRow]) -> "_Chunk":
        tx, vault = self._tx, self._vault
        named = [(row, identity.imported_schedule(row.user_id, row.terms.name)) for row in rows]
        keys = [(row.user_id, id, row.terms.name) for row, id in named]
        account_keys = {
            (row.user_id, _account_id(vault, row.user_id, row.method))
            for row in rows
            if isinstance(row.method, NewAccount)
        }
        return _Chunk(
            named,
            tx,
            vault,
            self._timetable,
            self._providers,
            self._missed,
            self._submitted_by,
            drafts=AccountDrafts(self._providers, vault, tx.now),
            prior=await schedules.prior(tx, keys),
            known_users=await users.existing(tx, {row.user_id for row in rows}),
            by_token=await methods.by_token(tx, _tokens(rows)),
            accounts=await methods.several(tx, account_keys),
        )


def _tokens(rows: Iterable[ScheduleRow]) -> set[str]:
    return {row.method.token for row in rows if row.method.token}


def _account_id(vault: Vault, user_id: str, account: NewAccount) -> UUID:
    """Return an id that is the same in every row and run, so an account is tokenised once."""
    numbers = (
        user_id,
        account.numbers.routing_number,
        account.token or account.numbers.account_number,
    )
    return identity.imported_account(vault.blind(orjson.dumps(numbers)))


@dataclass(slots=True)
class _Chunk:
    rows: list[tuple[ScheduleRow, UUID]]  # each with its schedule's id
    tx: Transaction
    vault: Vault
    timetable: Timetable
    providers: MethodProviders
    missed: Missed | None
    submitted_by: str | None
    drafts: AccountDrafts
    prior: dict[UUID, PriorImport]
    known_users: dict[str, User]
    by_token: dict[str, PaymentMethod]
    accounts: dict[UUID | None, PaymentMethod]
    new_users: dict[str, User] = field(default_factory=dict)
    new_profiles: dict[str, User] = field(default_factory=dict)
    new_cards: dict[UUID, PaymentMethod] = field(default_factory=dict)
    new_names: set[tuple[str, str]] = field(default_factory=set)  # by user, in lower case
    account_lines: dict[UUID, int] = field(default_factory=dict)  # the last row that names each
    writes: Writes = field(default_factory=Writes)
    submitted: list[tuple[str, approvals.Subject, UUID, str]] = field(default_factory=list)
    loaded: LoadedRows = field(default_factory=LoadedRows)

    def bears_on(self, later: Sequence[ScheduleRow]) -> bool:
        """Whether a later row shares a user or a token with this chunk, and so may depend on it."""
        ours = [row for row, _ in self.rows]
        shared_users = {row.user_id for row in ours} & {row.user_id for row in later}
        return bool(shared_users or _tokens(ours) & _tokens(later))

    async def take_all(self) -> None:
        for place, (row, schedule_id) in enumerate(self.rows):
            if place % _ROWS_BETWEEN_PAUSES == 0:
                await trio.lowlevel.checkpoint()
            try:
                self._take(row, schedule_id)
            except Refusal as refusal:
                self.loaded.refused.append((row.line, refusal))

    def _take(self, row: ScheduleRow, schedule_id: UUID) -> None:
        # Sealed, because a bare hash of a row would let its email or account number be guessed.
        digest, place = row.digest(), f"schedules/{schedule_id}"
        prior = self.prior[schedule_id]
        if prior.sealed_import_digest:
            if self.vault.open(prior.sealed_import_digest, place) != digest:
                raise Conflict(
                    "name",
                    "An earlier row, here or in another file, has this user and name with other "
                    "content. If that was imported, change its schedule through the API. To "
                    "replace it, close it before giving this row a new name, or both will pay.",
                )
            if user := self.known_users.get(row.user_id):  # the digest leaves out the limit
                self.known_users[user.id] = self._with_daily_limit(user, row)
            self.loaded.unchanged += 1
            return
        if prior.name_in_use or (name := (row.user_id, row.terms.name.lower())) in self.new_names:
            raise Conflict(
                "name",
                "This user has an open schedule of that name, or one that differs only in "
                "capitals. If both are owed, pick another.",
            )
        if row.lacks_direction:
            raise Invalid(
                "direction",
                "Nothing says whether this account is to be debited or paid. Give --direction "
                "debit to collect from it or --direction credit to pay it, or add that column.",
            )

        user, given = self._user(row), row.method
        intake.check_not_erased(user)
        method = (
            self._card(row, given)
            if isinstance(given, SavedCard)
            else self._account(row, given, user)
        )
        sealed = self.vault.seal(digest, place)
        schedule, missed = self._schedule(row, schedule_id, user, method)
        if self.submitted_by and user.approval_over_cents is not None:
            self.submitted.append((user.id, "schedules", schedule_id, self.submitted_by))
        elif submitters.is_over(user, schedule):
            refusal = submitters.no_submitter(user.approval_over_cents or 0)
            raise Invalid("amount_cents", f"{refusal} Give --submitted-by.")
        plan = SchedulePlan.begin(
            replace(schedule, sealed_import_digest=sealed),
            self.timetable,
            self.writes,
            prior.taken,
        )
        for due_date in row.skip:
            if due_date not in schedule.series:
                raise Invalid("skip", f"No payment is due on {due_date}. Give due dates.")
            if due_date >= schedule.next_due:
                edits.skip(plan, due_date)
        self.prior[schedule_id] = replace(prior, sealed_import_digest=sealed)
        self.new_names.add(name)
        plain = plan.head if not (row.paused or row.skip) else None
        first = plain or next(iter(next_payments(plan, 1)), None)
        first_due = next(schedule.series.dates(schedule.series.start), None)
        holder = methods.open_holder(self.vault, method)
        self.loaded.added.append(
            AddedSchedule(
                row, first, missed, first_due, method.last4, holder.name if holder else None
            )
        )
        if missed and self.missed is None:  # it is still added, for a dry run to list
            raise Invalid(
                "paid_through",
                f"The payment due on {missed} is after this and before today, so nobody may have "
                "paid it. Correct the date, or give --missed pay or --missed skip.",
            )

    def _schedule(
        self, row: ScheduleRow, schedule_id: UUID, user: User, method: PaymentMethod
    ) -> tuple[Schedule, date | None]:
        """Return the row's schedule, and its first past due date that nobody has paid."""
        now, terms = self.tx.now, replace(row.terms, payment_method_id=method.id)
        yesterday = local_date(now, terms.time_zone or user.time_zone) - ONE_DAY
        behind_us = row.paid_through and max(row.paid_through, yesterday)
        schedule = replace(
            intake.new_schedule(schedule_id, user, terms, method, self.timetable, now, behind_us),
            paused=row.paused,
            paused_until=row.paused_until if row.paused else None,
            retry=not row.never_retry,
            payer_may_edit=row.payer_may_edit,
        )
        if row.paid_through is None:
            return schedule, None
        self._check_paid_through(schedule, row.paid_through)
        past = schedule.series.dates(row.paid_through + ONE_DAY, yesterday)
        owed = (day for day in past if not (day in row.skip or schedule.is_paused_on(day)))
        if (missed := next(owed, None)) and self.missed is Missed.PAY:
            if missed < yesterday - _MOST_BEHIND:
                raise Invalid(
                    "paid_through",
                    f"This leaves every date since {missed} to be paid at once, which is over "
                    "three months. Check its year, or make one payment for the arrears.",
                )
            schedule = replace(schedule, next_due=missed)
            intake.check_schedule(schedule, method, self.timetable, now)
        return schedule, missed

    def _check_paid_through(self, schedule: Schedule, paid_through: date) -> None:
        if paid_through > self.tx.now.date() + _PAID_AHEAD:
            raise Invalid("paid_through", "This is over two years ahead. Check the year.")
        if (due := next(schedule.series.dates(paid_through + ONE_DAY), None)) is None:
            return
        paid_early = self.timetable.wanted_date(schedule.rail, timing_for(schedule, due))
        if paid_early <= paid_through and paid_through not in schedule.series:
            raise Invalid(
                "paid_through",
                f"The payment due on {due} is paid on {paid_early}, so this may mean that it has "
                f"been. Give {due} if so, and otherwise the due date before it.",
            )

    def _user(self, row: ScheduleRow) -> User:
        user = self.known_users.get(row.user_id)
        if user is None:
            user = self.new_users[row.user_id] = User(
                row.user_id, row.terms.time_zone or DEFAULT_ZONE, metadata=row.user_metadata
            )
        user = self._with_daily_limit(user, row)
        if row.email:
            profile = users.open_profile(self.vault, user)
            if profile.email is None:
                sealed = users.seal_profile(self.vault, user.id, replace(profile, email=row.email))
                user = replace(user, sealed_profile=sealed)
                (self.new_users if user.id in self.new_users else self.new_profiles)[user.id] = user
            elif profile.email.casefold() != row.email.casefold():
                raise Conflict(
                    "email", "This user already has another address. Use that, or leave this empty."
                )
        self.known_users[user.id] = user
        return user

    def _with_daily_limit(self, user: User, row: ScheduleRow) -> User:
        if row.daily_limit_cents not in (None, user.daily_limit_cents):
            if user.id not in self.new_users or user.daily_limit_cents is not None:
                raise Conflict(
                    "daily_limit",
                    "This user already has another limit, or none. Set it through the API first.",
                )
            user = self.new_users[user.id] = replace(user, daily_limit_cents=row.daily_limit_cents)
        return user

    def _card(self, row: ScheduleRow, given: SavedCard) -> PaymentMethod:
        if (card := self.by_token.get(given.token)) is None:
            saved = (
                MethodType.CARD,
                self.providers.for_cards().name,
                given.token,
                given.last4,
                self.tx.now,
            )
            card = PaymentMethod(
                row.user_id, uuid4(), *saved, customer=given.customer, expires=given.expires
            )
            card = replace(card, metadata=row.method_metadata)
            self.by_token[given.token] = self.new_cards[card.id] = card
            self.loaded.new_cards.append(given)
        if card.user_id != row.user_id:
            raise Conflict("gateway_token", "This token is another user's. Give this user's own.")
        if (card.customer, card.last4, card.expires) != (
            given.customer,
            given.last4,
            given.expires,
        ):
            raise Conflict(
                "gateway_token",
                "This token is already known with another customer, last4 or expiry. "
                "Give the same ones.",
            )
        return card

    def _account(self, row: ScheduleRow, given: NewAccount, user: User) -> PaymentMethod:
        method_id = _account_id(self.vault, row.user_id, given)
        if given.token and not self.providers.for_accounts().keeps(given.numbers):
            raise Invalid(
                "gateway_token", "Nacha files and loans need the `account_number`, and not a token."
            )
        if given.mandate and given.mandate.given_at > self.tx.now:
            raise Invalid("mandate_given_at", "This is in the future. Give when it was agreed.")
        if (
            account := self.by_token.get(given.token or "") or self.accounts.get(method_id)
        ) is None:
            credit = row.terms.direction is Direction.CREDIT
            own = users.open_profile(self.vault, user).name
            name = given.holder_name or (row.terms.merchant if credit else own or user.id)
            account = self.drafts.add(
                row.line,
                row.user_id,
                method_id,
                replace(given, holder_name=name, metadata=row.method_metadata),
            )
            self.accounts[method_id] = account
        self.account_lines[account.id] = row.line
        if account.user_id != row.user_id or account.type is not MethodType.BANK_ACCOUNT:
            raise Conflict("gateway_token", "This is a card's token, or another user's. Check it.")
        if given.verified:
            account = self.accounts[method_id] = self.drafts.vouch(account, given.mandate)
        if given.mandate and given.mandate != account.mandate:
            raise Conflict(
                "mandate_how", "This account already has another mandate. Give the same one."
            )
        if account.status is not MethodStatus.ACTIVE:
            raise Conflict(
                "account_number", f"This account is {account.status}. Add it again through the API."
            )
        holder = methods.open_holder(self.vault, account)
        if holder and given.holder_name not in ("", holder.name):
            raise Conflict(
                "holder_name", "This account already has another holder. Give the same name."
            )
        if account.account_type != given.numbers.account_type:
            raise Conflict(
                "account_type", f"This account is already {account.account_type}. Give that type."
            )
        return account
