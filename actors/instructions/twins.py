"""Finding the payments that other Nacha files have made of the same entry."""

from actors.rules import entries
from storage import batches, identity
from storage.batches import Kin
from storage.database import Session
from storage.records import Payment


async def twins_of(session: Session, payment: Payment) -> list[Kin]:
    kin = await batches.kin(session, [payment.id], entries.dates_of(payment))
    others = (other for other in kin[identity.entry_family(payment.id)] if other.id != payment.id)
    return entries.twins(payment, others)
