"""Whether an attempt that was cut short may still be sent, on the facts as they are now."""

from dataclasses import dataclass

from actors.almanac import Almanacs
from actors.rules.release import objection
from storage import flights, installation, methods, payments, sanctions, warehouse
from storage.database import Database
from storage.flights import Situation
from storage.records import IN_FLIGHT, Attempt, Payment, PaymentMethod, Reason
from storage.vault import Vault
from storage.warehouse import Hint


@dataclass(frozen=True, slots=True)
class Look:
    payment: Payment
    attempt: Attempt
    method: PaymentMethod | None
    situation: Situation
    against: Reason | None


@dataclass(frozen=True, slots=True)
class SecondLook:
    database: Database
    almanacs: Almanacs
    vault: Vault

    async def at(self, hint: Hint) -> Look | None:
        """None if it is no longer in flight."""
        async with self.database.session() as session:
            payment = await payments.get(session, hint.user_id, hint.id)
            if payment is None or payment.state not in IN_FLIGHT:
                return None
            attempts = await payments.attempts(session, payment.user_id, [payment.id])
            attempt = next(each for each in attempts if each.number == payment.attempt_count)
            saved = await methods.several(session, [(attempt.user_id, attempt.payment_method_id)])
            method = saved.get(attempt.payment_method_id)
            facts = (await warehouse.circumstances(session, [payment]))[payment.id]
            situation = await flights.situation(session)
            stamp = (await installation.status(session)).almanac_stamp
            almanac = await self.almanacs.at(session, stamp)
            found = almanac.matches(self.vault, payment, method, facts.sealed_profile)
            listed = await sanctions.uncleared(session, found)
        against = objection(payment, facts, method, situation.now)
        return Look(
            payment, attempt, method, situation, against or (Reason.REVIEW if listed else None)
        )
