"""What the handlers of both APIs work with."""

from dataclasses import dataclass, field
from datetime import datetime

import trio

from actors.commands.methods.providers import MethodProviders
from actors.commands.user_transaction import UserTransaction
from actors.engine import Engine
from actors.processors.nacha.context import NachaContext
from daemon.api.rate_limits import CallerLimiter, TimeLimiter, Turns
from daemon.api.tokens import Verifier
from daemon.metrics import Metrics
from daemon.settings.general import Settings
from daemon.store import Store
from gateway.rendering.render_pool import RenderPool
from storage.crypto.vault import Vault
from storage.postgres.database import Connection
from storage.tables.installation import installation
from timers.timetable import Timetable

_UPLOADS_AT_ONCE = 8  # each of which is kept on disk until it has been imported


@dataclass(frozen=True, slots=True)
class Moment:
    """The present time, with the timetable and the keys that are in force at it."""

    now: datetime
    timetable: Timetable
    vault: Vault

    @classmethod
    def at(cls, user_tx: UserTransaction) -> "Moment":
        return cls(user_tx.tx.now, user_tx.timetable, user_tx.vault)

    @classmethod
    async def read(cls, conn: Connection, store: Store) -> "Moment":
        status = await installation.status(conn)
        reference_data = await store.reference_cache.at(conn, status.reference_stamp)
        return cls(status.now, reference_data.timetable, store.vault)


@dataclass(frozen=True, slots=True)
class Services:
    """The parts of the running daemon that a request's handler can use."""

    settings: Settings
    store: Store
    providers: MethodProviders
    files: NachaContext | None
    engine: Engine
    metrics: Metrics
    verifier: Verifier
    limiter: CallerLimiter = field(default_factory=CallerLimiter)
    time_limiter: TimeLimiter = field(default_factory=TimeLimiter)
    read_turns: Turns = field(default_factory=lambda: Turns(1))
    making_turns: Turns = field(default_factory=lambda: Turns(2))  # which may call a provider
    write_turns: Turns = field(default_factory=lambda: Turns(2))
    scraping: trio.Lock = field(default_factory=trio.Lock)
    render_pool: RenderPool = field(default_factory=RenderPool)
    # Each holds a connection for minutes, and the rest of the API needs the others.
    long_work: trio.Lock = field(default_factory=trio.Lock)
    long_reports: trio.Lock = field(default_factory=trio.Lock)  # so that none delays a cancel
    long_cancels: trio.Lock = field(default_factory=trio.Lock)
    long_replacements: trio.Lock = field(default_factory=trio.Lock)
    upload_turns: Turns = field(default_factory=lambda: Turns(2))
    uploads: trio.Semaphore = field(default_factory=lambda: trio.Semaphore(_UPLOADS_AT_ONCE))

    async def moment(self, conn: Connection) -> Moment:
        return await Moment.read(conn, self.store)
