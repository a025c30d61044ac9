"""The calendars and the sanctions list, kept in memory and reloaded when the database's change."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from uuid import UUID

import anyio
import trio

from actors.rules.refusals import Conflict
from actors.rules.screening import Screen, words
from gateway.ofac import SdnList
from storage.crypto.vault import Vault
from storage.model.methods import PaymentMethod
from storage.model.operator.sanctions import ListedName
from storage.model.payments import Payment
from storage.model.users import User
from storage.postgres.database import Connection, Transaction
from storage.tables.rails import calendars
from storage.tables.users import methods, sanctions, users
from storage.tables.users.sanctions import ListVersion, Match
from timers.rails import Rail
from timers.timetable import Timetable

# OFAC's list loses a few names at a time. One that has lost more has probably been cut short.
_SMALLEST_SHARE_KEPT = 0.95


@dataclass(frozen=True, slots=True)
class ReferenceData:
    """One version of the timetable, with its calendars, and of the sanctions list."""

    stamp: UUID | None
    timetable: Timetable
    screen: Screen
    list_digest: bytes | None = None

    def holder_matches(self, vault: Vault, method: PaymentMethod) -> list[Match]:
        """Screen an account holder's name alone, as a prenote needs since it has no payment."""
        holder = methods.open_holder(vault, method)
        hits = self.screen.matches(holder.name) if holder else ()
        about = (method.user_id, method.id, f"holder:{method.id}")
        return [Match(*about, hit.entry, hit.name, self.screen.version) for hit in hits]

    def matches(
        self,
        vault: Vault,
        payment: Payment,
        method: PaymentMethod | None,
        sealed_profile: bytes | None,
    ) -> list[Match]:
        """Return the sanctions matches of a payment's payee, account holder and user."""
        if self.list_digest is None:
            return []
        names = {f"payee:{' '.join(words(payment.merchant))}": payment.merchant}
        if method and (holder := methods.open_holder(vault, method)):
            names[f"holder:{method.id}"] = holder.name
        if own := users.open_profile(
            vault, User(payment.user_id, sealed_profile=sealed_profile)
        ).name:
            names[f"user:{vault.blind(own.encode())[:8].hex()}"] = own
        return [
            Match(payment.user_id, payment.id, subject, hit.entry, hit.name, self.screen.version)
            for subject, name in names.items()
            for hit in self.screen.matches(name)
        ]


class ReferenceCache:
    """Keeps this process's reference data, and reloads it when the database's stamp changes."""

    def __init__(self, timetable: Timetable) -> None:
        self.loaded = ReferenceData(None, timetable, Screen(0, ()))
        self._loading = trio.Lock()

    def set_rails(
        self, served: Iterable[Rail], by_file: Iterable[Rail], lacks_sec_codes: Iterable[str]
    ) -> None:
        """Record which rails have a provider, and what those providers can do."""
        timetable = replace(
            self.loaded.timetable,
            served=frozenset(served),
            by_file=frozenset(by_file),
            lacks_sec_codes=frozenset(lacks_sec_codes),
        )
        self.loaded = replace(self.loaded, timetable=timetable)

    async def of(self, tx: Transaction) -> ReferenceData:
        """Return the reference data that the transaction should use."""
        return await self.at(tx, tx.reference_stamp)

    async def at(self, conn: Connection, stamp: UUID) -> ReferenceData:
        """Return reference data that is at least as new as `stamp`."""
        if self.loaded.stamp != stamp:
            async with self._loading:
                if self.loaded.stamp != stamp:
                    self.loaded = await self._load(conn, stamp)
        return self.loaded

    async def _load(self, conn: Connection, stamp: UUID) -> ReferenceData:
        timetable = replace(self.loaded.timetable, calendars=await calendars.current(conn))
        latest, screen = await sanctions.latest(conn), self.loaded.screen
        if latest and (latest.digest, latest.version) != (self.loaded.list_digest, screen.version):
            names = await sanctions.names(conn, latest.version)
            screen = await anyio.to_thread.run_sync(Screen, latest.version, names)
        return ReferenceData(stamp, timetable, screen, latest.digest if latest else None)


async def load_list(tx: Transaction, sdn: SdnList, *, allow_shorter: bool = False) -> ListVersion:
    """Store a sanctions list as the newest version, unless it is that already."""
    if (latest := await sanctions.latest(tx)) and latest.digest == sdn.digest:
        return latest
    await calendars.lock_for_change(tx)
    if (latest := await sanctions.latest(tx)) and latest.digest == sdn.digest:
        return latest
    if latest and not allow_shorter:
        sizes: Sequence[tuple[int, int]] = (
            (sdn.entries, latest.entries),
            (sdn.aliases, latest.aliases),
        )
        if any(new < old * _SMALLEST_SHARE_KEPT for new, old in sizes):
            raise Conflict(
                None,
                f"This list has {sdn.entries:,} entries and {sdn.aliases:,} aliases, where the "
                f"last had {latest.entries:,} and {latest.aliases:,}. It may be cut short. "
                "Download it again or, if it is whole, load it with --allow-shorter.",
            )
    listed = [ListedName(*name) for name in sdn.names]
    return await sanctions.add(tx, sdn.digest, sdn.entries, sdn.aliases, listed)
