"""Loading schedules in bulk, a chunk at a time, inside the caller's one transaction."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from uuid import UUID, uuid4

import orjson
import trio

from actors.instructions.accounts import Drafts, NewAccount
from actors.instructions.upcoming import next_payments
from actors.rules import edits, intake
from actors.rules.agenda import Agenda, timing_for
from actors.rules.refusals import Conflict, Invalid, Refusal
from gateway.bank import BankProvider
from storage import identity, methods, schedules, users
from storage.changes import Changes
from storage.database import Transaction
from storage.records import (
    Direction,
    MethodStatus,
    MethodType,
    Payment,
    PaymentMethod,
    Schedule,
    User,
)
from storage.schedules import Prior
from storage.vault import Vault
from timers.calendars import ONE_DAY
from timers.local import DEFAULT_ZONE
from timers.timetable import Timetable

_PAID_AHEAD = timedelta(days=731)
_ROWS_BETWEEN_PAUSES = 16


@dataclass(frozen=True, slots=True)
class SavedCard:
    customer: str
    token: str
    last4: str
    expires: date


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    user_id: str
    email: str | None = field(repr=False)
    method: SavedCard | NewAccount
    terms: intake.Terms  # whose payment method is still to be found, from `method`
    paid_through: date | None
    paused: bool
    paused_until: date | None = None
    skip: tuple[date, ...] = ()


@dataclass(frozen=True, slots=True)
class Added:
    row: Row
    first: Payment | None  # that will be paid
    missed: date | None  # the first due date after `paid_through`, if that has already passed


@dataclass(slots=True)
class Loaded:
    added: list[Added] = field(default_factory=list)
    unchanged: int = 0
    refused: list[tuple[int, Refusal]] = field(default_factory=list)
    new_cards: list[SavedCard] = field(default_factory=list)


class Importer:
    """The database writes each chunk while the next is being checked. Call `flush` at the end."""

    def __init__(
        self, tx: Transaction, vault: Vault, timetable: Timetable, *, takes_tokens: bool
    ) -> None:
        self._tx = tx
        self._vault = vault
        self._timetable = timetable
        self._takes_tokens = takes_tokens
        self._unwritten: _Chunk | None = None

    async def load(self, rows: Sequence[Row], bank: BankProvider | None) -> Loaded:
        """With no `bank`, new accounts get no real tokens, and the caller must roll back."""
        if self._unwritten and self._unwritten.bears_on(rows):
            await self.flush()
        chunk = await self._read(rows)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.flush)
            await chunk.take_all()
        if bank and not chunk.loaded.refused:
            chunk.loaded.refused += await chunk.drafts.tokenise(bank)
        self._unwritten = chunk
        return chunk.loaded

    async def flush(self) -> None:
        chunk, self._unwritten = self._unwritten, None
        if chunk:
            await users.add(self._tx, list(chunk.new_users.values()))
            await users.add_profiles(self._tx, list(chunk.new_profiles.values()))
            await methods.add(self._tx, list(chunk.new_cards.values()))
            await chunk.drafts.write(self._tx)
            await chunk.changes.write(self._tx)

    async def _read(self, rows: Sequence[Row]) -> "_Chunk":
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
            self._takes_tokens,
            drafts=Drafts(vault, tx.now),
            prior=await schedules.prior(tx, keys),
            known_users=await users.existing(tx, {row.user_id for row in rows}),
            by_token=await methods.by_token(tx, _tokens(rows)),
            accounts=await methods.several(tx, account_keys),
        )


def _tokens(rows: Iterable[Row]) -> set[str]:
    return {row.method.token for row in rows if row.method.token}


def _account_id(vault: Vault, user_id: str, account: NewAccount) -> UUID:
    """The same in every row and every run, so an account is saved and tokenised once."""
    numbers = (
        user_id,
        account.numbers.routing_number,
        account.token or account.numbers.account_number,
    )
    return identity.imported_account(vault.blind(orjson.dumps(numbers)))


@dataclass(slots=True)
class _Chunk:
    rows: list[tuple[Row, UUID]]  # each with its schedule's id
    tx: Transaction
    vault: Vault
    timetable: Timetable
    takes_tokens: bool
    drafts: Drafts
    prior: dict[UUID, Prior]
    known_users: dict[str, User]
    by_token: dict[str, PaymentMethod]
    accounts: dict[UUID | None, PaymentMethod]
    new_users: dict[str, User] = field(default_factory=dict)
    new_profiles: dict[str, User] = field(default_factory=dict)
    new_cards: dict[UUID, PaymentMethod] = field(default_factory=dict)
    changes: Changes = field(default_factory=Changes)
    loaded: Loaded = field(default_factory=Loaded)

    def bears_on(self, later: Sequence[Row]) -> bool:
        """All that a row depends on is found by its user or its token."""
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

    def _take(self, row: Row, schedule_id: UUID) -> None:
        # Sealed, because a bare hash of a row would let its email or account number be guessed.
        digest, place = identity.request_digest(replace(row, line=0)), f"schedules/{schedule_id}"
        prior = self.prior[schedule_id]
        if prior.sealed_import_digest:
            if self.vault.open(prior.sealed_import_digest, place) != digest:
                raise Conflict(
                    "name",
                    "An earlier row, here or in another file, has this user and name with other "
                    "content. If that was imported, change its schedule through the API. To "
                    "replace it, close it before giving this row a new name, or both will pay.",
                )
            self.loaded.unchanged += 1
            return
        if prior.name_in_use:
            raise Conflict("name", "This user has an open schedule of that name. Pick another.")

        user, given = self._user(row), row.method
        method = (
            self._card(row, given)
            if isinstance(given, SavedCard)
            else self._account(row, given, user)
        )
        terms = replace(row.terms, payment_method_id=method.id)
        schedule = intake.new_schedule(
            schedule_id, user, terms, method, self.timetable, self.tx.now, row.paid_through
        )
        sealed, until = self.vault.seal(digest, place), row.paused_until if row.paused else None
        schedule = replace(
            schedule, paused=row.paused, paused_until=until, sealed_import_digest=sealed
        )
        missed = self._after_paid_through(schedule, row.paid_through)
        agenda = Agenda.begin(schedule, self.timetable, self.changes, prior.taken)
        for due_date in row.skip:
            if due_date not in schedule.series:
                raise Invalid("skip", f"No payment is due on {due_date}. Give due dates.")
            if due_date >= schedule.next_due:
                edits.skip(agenda, due_date)
        self.prior[schedule_id] = replace(prior, sealed_import_digest=sealed)
        plain = agenda.head if not (row.paused or row.skip) else None
        first = plain or next(iter(next_payments(agenda, 1)), None)
        self.loaded.added.append(Added(row, first, missed))

    def _after_paid_through(self, schedule: Schedule, paid_through: date | None) -> date | None:
        """The next due date, if it has passed, so that neither system pays it."""
        if paid_through and paid_through > self.tx.now.date() + _PAID_AHEAD:
            raise Invalid("paid_through", "This is over two years ahead. Check the year.")
        if not (
            paid_through and (due := next(schedule.series.dates(paid_through + ONE_DAY), None))
        ):
            return None
        paid_early = self.timetable.wanted_date(schedule.rail, timing_for(schedule, due))
        if paid_early <= paid_through and paid_through not in schedule.series:
            raise Invalid(
                "paid_through",
                f"The payment due on {due} is paid on {paid_early}, so this may mean that it has "
                f"been. Give {due} if so, and otherwise the due date before it.",
            )
        return due if due < schedule.next_due else None

    def _user(self, row: Row) -> User:
        user = self.known_users.get(row.user_id)
        if user is None:
            user = self.new_users[row.user_id] = User(
                row.user_id, row.terms.time_zone or DEFAULT_ZONE
            )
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

    def _card(self, row: Row, given: SavedCard) -> PaymentMethod:
        if (card := self.by_token.get(given.token)) is None:
            saved = (MethodType.CARD, given.token, given.last4, self.tx.now)
            card = PaymentMethod(
                row.user_id, uuid4(), *saved, customer=given.customer, expires=given.expires
            )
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
                "This token is already known with another customer, last4 or expiry. Match them.",
            )
        return card

    def _account(self, row: Row, given: NewAccount, user: User) -> PaymentMethod:
        method_id = _account_id(self.vault, row.user_id, given)
        if given.token and not self.takes_tokens:
            raise Invalid(
                "gateway_token", "Nacha files need the `account_number`, and not a token."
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
                row.line, row.user_id, method_id, replace(given, holder_name=name)
            )
            self.accounts[method_id] = account
        if account.user_id != row.user_id or account.type is not MethodType.BANK_ACCOUNT:
            raise Conflict("gateway_token", "This is a card's token, or another user's. Check it.")
        if given.verified:
            account = self.accounts[method_id] = self.drafts.vouch(account, given.mandate)
        if given.mandate and given.mandate != account.mandate:
            raise Conflict("mandate_how", "This account already has another mandate. Match that.")
        if account.status is not MethodStatus.ACTIVE:
            raise Conflict(
                "account_number", f"This account is {account.status}. Add it again through the API."
            )
        holder = methods.open_holder(self.vault, account)
        if holder and given.holder_name not in ("", holder.name):
            raise Conflict("holder_name", "This account already has another holder. Match that.")
        if account.account_type != given.numbers.account_type:
            raise Conflict(
                "account_type", f"This account is already {account.account_type}. Match that."
            )
        return account
