"""The transaction, reference data and keys that a user's command runs with."""

from dataclasses import dataclass
from datetime import date

from actors.commands.reference_data import ReferenceCache, ReferenceData
from actors.rules.notices import notices_for
from actors.rules.refusals import Invalid
from actors.rules.timing.dating import after_prenote, dated, parked
from actors.rules.timing.open_windows import WindowStates
from storage.crypto.vault import Vault
from storage.model.methods import PaymentMethod
from storage.model.payments import Payment, Purpose
from storage.model.reasons import Reason
from storage.model.users import User
from storage.model.writes import Writes
from storage.postgres.database import Transaction
from storage.tables.rails import rail_days
from storage.tables.users import sanctions, users
from storage.tables.users.sanctions import Match
from timers.calendars import LAST_DATE
from timers.local import local_date
from timers.rails import Rail
from timers.timetable import Timetable


@dataclass(frozen=True, slots=True)
class UserTransaction:
    """A transaction that has locked one user, so that their commands run one at a time."""

    tx: Transaction
    user: User  # locked, unless the transaction is a long one for a whole batch
    reference_data: ReferenceData
    vault: Vault
    by_payer: bool = False  # the user's own token asks, and not the service, staff or Duly
    submitted_by: str | None = None  # the person whom the service is acting for

    @classmethod
    async def open(
        cls, tx: Transaction, user_id: str, reference_cache: ReferenceCache, vault: Vault
    ) -> "UserTransaction":
        reference_data = await reference_cache.of(tx)
        return cls(tx, await users.lock(tx, user_id), reference_data, vault)

    @classmethod
    async def open_long(
        cls, tx: Transaction, user_id: str, reference_cache: ReferenceCache, vault: Vault
    ) -> "UserTransaction":
        """Open one that does not lock its user, who can go on while it works through a batch."""
        return cls(tx, await users.get(tx, user_id), await reference_cache.of(tx), vault)

    @property
    def timetable(self) -> Timetable:
        return self.reference_data.timetable

    def today(self, zone: str | None = None) -> date:
        return local_date(self.tx.now, zone or self.user.time_zone)

    def check_has_name(self, purpose: Purpose | None) -> None:
        """Refuse a bill payment for a user whose name the biller could not be told."""
        if purpose is Purpose.BILL_PAYMENT and not users.open_profile(self.vault, self.user).name:
            raise Invalid(
                "purpose", "A bill payment bears its payer's name. Give one with PUT /v1/user."
            )

    async def window_states(self, rail: Rail, since: date | None = None) -> WindowStates:
        """Return the stored state of the rail's windows, from that date or else from now."""
        day = since or self.timetable.business_date(rail, self.tx.now)
        return WindowStates(await rail_days.sessions(self.tx, rail, day, LAST_DATE), self.tx.now)

    async def admitted(self, payment: Payment, method: PaymentMethod, writes: Writes) -> Payment:
        """Return a new payment dated and screened as its claim would, so that the reply is true.

        One that matches a listed name is parked. A refusal would tell the payer of the match.
        """
        if payment.window_date:
            now = self.tx.now
            window_states = await self.window_states(payment.rail, payment.window_date)
            payment = dated(payment, self.timetable, window_states)
            payment = after_prenote(payment, method, self.timetable, now, window_states) or payment
        if not (found := await self.matches(payment, method)):
            return payment
        await sanctions.add_matches(self.tx, found)
        payment = parked(payment, Reason.REVIEW)
        writes.notices += notices_for(payment)
        return payment

    async def matches(self, payment: Payment, method: PaymentMethod) -> list[Match]:
        """Return the payment's sanctions matches that no operator has cleared."""
        found = self.reference_data.matches(self.vault, payment, method, self.user.sealed_profile)
        return await sanctions.uncleared(self.tx, found)
