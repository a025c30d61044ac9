"""Loading schedules in bulk, a chunk at a time, inside the caller's one transaction."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from uuid import UUID, uuid4

import orjson
import trio

from actors.instructions import accounts
from actors.instructions.accounts import NewAccount
from actors.rules import intake
from actors.rules.agenda import Agenda
from actors.rules.refusals import Conflict, Refusal
from gateway.bank import BankAccount
from storage import identity, methods, schedules, users
from storage.changes import Changes
from storage.database import Transaction
from storage.records import Direction, MethodStatus, MethodType, PaymentMethod, User
from storage.schedules import Prior
from storage.vault import Vault
from timers.local import DEFAULT_ZONE
from timers.timetable import Timetable

Tokenise = Callable[[BankAccount, UUID], Awaitable[str]]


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


@dataclass(slots=True)
class Loaded:
    added: list[Row] = field(default_factory=list)
    unchanged: int = 0
    refused: list[tuple[int, Refusal]] = field(default_factory=list)
    new_cards: list[SavedCard] = field(default_factory=list)


async def load(
    tx: Transaction,
    vault: Vault,
    timetable: Timetable,
    rows: Sequence[Row],
    tokenise: Tokenise | None,
) -> Loaded:
    """With no `tokenise`, new accounts get no real tokens, and the caller must roll back."""
    ids = [identity.imported_schedule(row.user_id, row.terms.name) for row in rows]
    keys = [(row.user_id, id, row.terms.name) for row, id in zip(rows, ids, strict=True)]
    tokens = {row.method.token for row in rows if isinstance(row.method, SavedCard)}
    account_keys = {
        (row.user_id, _account_id(vault, row.user_id, row.method))
        for row in rows
        if isinstance(row.method, NewAccount)
    }
    chunk = _Chunk(
        tx,
        vault,
        timetable,
        prior=await schedules.prior(tx, keys),
        known_users=await users.existing(tx, {row.user_id for row in rows}),
        cards=await methods.by_token(tx, tokens),
        accounts=await methods.several(tx, account_keys),
    )
    for row, schedule_id in zip(rows, ids, strict=True):
        try:
            chunk.take(row, schedule_id)
        except Refusal as refusal:
            chunk.loaded.refused.append((row.line, refusal))
    if tokenise and not chunk.loaded.refused:
        async with trio.open_nursery() as nursery:  # the provider's lanes bound these
            for method_id, (line, numbers) in chunk.untokenised.items():
                nursery.start_soon(chunk.tokenise, tokenise, method_id, line, numbers)
    await users.add(tx, list(chunk.new_users.values()))
    await users.add_profiles(tx, list(chunk.new_profiles.values()))
    await methods.add(tx, list(chunk.new_methods.values()))
    await chunk.changes.write(tx)
    return chunk.loaded


def _account_id(vault: Vault, user_id: str, account: NewAccount) -> UUID:
    """The same in every row and every run, so an account is saved and tokenised once."""
    numbers = (user_id, account.numbers.routing_number, account.numbers.account_number)
    return identity.imported_account(vault.blind(orjson.dumps(numbers)))


@dataclass(slots=True)
class _Chunk:
    tx: Transaction
    vault: Vault
    timetable: Timetable
    prior: dict[UUID, Prior]
    known_users: dict[str, User]
    cards: dict[str, PaymentMethod]
    accounts: dict[UUID | None, PaymentMethod]
    new_users: dict[str, User] = field(default_factory=dict)
    new_profiles: dict[str, User] = field(default_factory=dict)
    new_methods: dict[UUID, PaymentMethod] = field(default_factory=dict)
    untokenised: dict[UUID, tuple[int, BankAccount]] = field(default_factory=dict)
    changes: Changes = field(default_factory=Changes)
    loaded: Loaded = field(default_factory=Loaded)

    def take(self, row: Row, schedule_id: UUID) -> None:
        # Sealed, because a bare hash of a row would let its email or account number be guessed.
        digest, place = identity.request_digest(replace(row, line=0)), f"schedules/{schedule_id}"
        prior = self.prior[schedule_id]
        if prior.sealed_import_digest:
            if self.vault.open(prior.sealed_import_digest, place) != digest:
                raise Conflict(
                    "name",
                    "A row with this user and name has been imported with other content. "
                    "Change that schedule through the API, or give this row a new name.",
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
        sealed = self.vault.seal(digest, place)
        schedule = replace(schedule, paused=row.paused, sealed_import_digest=sealed)
        Agenda.begin(schedule, self.timetable, self.changes, prior.taken)
        self.prior[schedule_id] = replace(prior, sealed_import_digest=sealed)
        self.loaded.added.append(row)

    async def tokenise(
        self, tokenise: Tokenise, method_id: UUID, line: int, numbers: BankAccount
    ) -> None:
        try:
            token = await tokenise(numbers, method_id)
        except Refusal as refusal:
            self.loaded.refused.append((line, refusal))
        else:
            self.new_methods[method_id] = replace(self.new_methods[method_id], token=token)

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
        if (card := self.cards.get(given.token)) is None:
            saved = (MethodType.CARD, given.token, given.last4, self.tx.now)
            card = PaymentMethod(
                row.user_id, uuid4(), *saved, customer=given.customer, expires=given.expires
            )
            self.cards[given.token] = self.new_methods[card.id] = card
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
        if (account := self.accounts.get(method_id)) is None:
            credit, own = (
                row.terms.direction is Direction.CREDIT,
                users.open_profile(self.vault, user).name,
            )
            name = given.holder_name or (row.terms.merchant if credit else own or user.id)
            draft = (
                row.user_id,
                method_id,
                replace(given, holder_name=name),
                f"untokenised {method_id}",
                self.tx.now,
            )
            account = self.accounts[method_id] = accounts.as_method(self.vault, *draft)
            self.new_methods[method_id], self.untokenised[method_id] = (
                account,
                (row.line, given.numbers),
            )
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
