"""Loading schedules in bulk, a chunk at a time, inside the caller's one transaction."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from uuid import UUID, uuid4

from actors.rules import intake
from actors.rules.agenda import Agenda
from actors.rules.refusals import Conflict, Refusal
from storage import identity, methods, schedules, users
from storage.changes import Changes
from storage.database import Transaction
from storage.records import PaymentMethod, User
from storage.schedules import Prior
from storage.vault import Vault
from timers.local import DEFAULT_ZONE, local_date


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
    card: SavedCard
    terms: intake.Terms  # whose payment method is still to be found, from `card`
    paid_through: date | None
    paused: bool


@dataclass(slots=True)
class Loaded:
    added: list[Row] = field(default_factory=list)
    unchanged: int = 0
    refused: list[tuple[int, Refusal]] = field(default_factory=list)
    new_cards: list[PaymentMethod] = field(default_factory=list)


async def load(tx: Transaction, vault: Vault, rows: Sequence[Row]) -> Loaded:
    ids = [identity.imported_schedule(row.user_id, row.terms.name) for row in rows]
    keys = [(row.user_id, id, row.terms.name) for row, id in zip(rows, ids, strict=True)]
    chunk = _Chunk(
        tx,
        vault,
        prior=await schedules.prior(tx, keys),
        known_users=await users.existing(tx, {row.user_id for row in rows}),
        cards=await methods.by_token(tx, {row.card.token for row in rows}),
    )
    for row, schedule_id in zip(rows, ids, strict=True):
        try:
            chunk.take(row, schedule_id)
        except Refusal as refusal:
            chunk.loaded.refused.append((row.line, refusal))
    await users.add(tx, list(chunk.new_users.values()))
    await users.add_profiles(tx, list(chunk.new_profiles.values()))
    await methods.add(tx, chunk.loaded.new_cards)
    await chunk.changes.write(tx)
    return chunk.loaded


@dataclass(slots=True)
class _Chunk:
    tx: Transaction
    vault: Vault
    prior: dict[UUID, Prior]
    known_users: dict[str, User]
    cards: dict[str, PaymentMethod]
    new_users: dict[str, User] = field(default_factory=dict)
    new_profiles: dict[str, User] = field(default_factory=dict)
    changes: Changes = field(default_factory=Changes)
    loaded: Loaded = field(default_factory=Loaded)

    def take(self, row: Row, schedule_id: UUID) -> None:
        # Sealed, because a bare hash of a row would let its email address be guessed.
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

        user = self._user(row)
        card = self._card(row)
        terms = replace(row.terms, payment_method_id=card.id)
        schedule = intake.new_schedule(schedule_id, user, terms, self.tx.now, row.paid_through)
        intake.check_expiry(
            row.card.expires, local_date(self.tx.now, schedule.time_zone), "expires"
        )
        sealed = self.vault.seal(digest, place)
        schedule = replace(schedule, paused=row.paused, sealed_import_digest=sealed)
        Agenda.begin(schedule, self.changes, prior.taken)
        self.prior[schedule_id] = replace(prior, sealed_import_digest=sealed)
        self.loaded.added.append(row)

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

    def _card(self, row: Row) -> PaymentMethod:
        given = row.card
        if (card := self.cards.get(given.token)) is None:
            card = self.cards[given.token] = PaymentMethod(
                row.user_id,
                uuid4(),
                given.customer,
                given.token,
                given.last4,
                given.expires,
                self.tx.now,
            )
            self.loaded.new_cards.append(card)
        if card.user_id != row.user_id:
            raise Conflict("gateway_token", "This token is another user's. Give this user's own.")
        if SavedCard(card.customer, card.token, card.last4, card.expires) != given:
            raise Conflict(
                "gateway_token",
                "This token is already known with another customer, last4 or expiry. Match them.",
            )
        return card
