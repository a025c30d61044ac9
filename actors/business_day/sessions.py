"""How an opened session moves on: draining at its soft cutoff, closed, and then rolled."""

from dataclasses import replace
from datetime import datetime, timedelta

from storage.model.operator.rails import SessionState
from storage.postgres.database import Transaction
from storage.tables.rails import rail_days
from storage.tables.rails.rail_days import LiveSession
from timers.rails import Rail

_WHILE_UNACKNOWLEDGED = timedelta(seconds=30)


def state_at(session: LiveSession, now: datetime) -> SessionState:
    """Return the state that a session should be in. It drains until all is acknowledged."""
    over = session.stopped or now >= session.hard_cutoff
    if not over:
        return SessionState.OPEN if now < session.soft_cutoff else SessionState.DRAINING
    if session.unacknowledged:
        return SessionState.DRAINING
    return SessionState.ROLLED if session.superseded else SessionState.CLOSED


async def advance_states(tx: Transaction, rail: Rail) -> list[datetime]:
    """Bring the rail's sessions up to date, and return the times at which they next change."""
    live = await rail_days.lock_live_sessions(tx, rail)
    changed = [
        replace(s, state=state_at(s, tx.now)) for s in live if s.state is not state_at(s, tx.now)
    ]
    await rail_days.save_sessions(tx, changed)
    times = [
        t for session in live for t in (session.soft_cutoff, session.hard_cutoff) if t > tx.now
    ]
    if any(s.unacknowledged and (s.stopped or tx.now >= s.hard_cutoff) for s in live):
        times.append(tx.now + _WHILE_UNACKNOWLEDGED)
    return times
