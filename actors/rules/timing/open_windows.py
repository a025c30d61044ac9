"""Which windows will still take a payment, by their sessions as they are stored."""

from collections.abc import Iterable
from datetime import date, datetime

from storage.model.operator.rails import RailSession, SessionState
from storage.model.payments import Payment
from timers.rails import Rail


class WindowStates:
    """The stored state of the windows at one moment.

    As a container it has the closed windows, each as (rail, business date, name).
    """

    def __init__(self, sessions: Iterable[RailSession], now: datetime) -> None:
        self._now = now
        self._sessions: dict[object, RailSession] = {}
        self._opened_through: dict[Rail, date] = {}
        for session in sorted(sessions, key=lambda session: session.business_date):
            self._sessions[session.rail, session.business_date, session.name] = session
            if session.state is not SessionState.PENDING:
                self._opened_through[session.rail] = session.business_date

    def __contains__(self, window: object) -> bool:
        if session := self._sessions.get(window):
            return not session.is_to_come(self._now)
        # Hours that change in mid-day can name a window that the day does not have.
        assert isinstance(window, tuple)
        rail, day, _ = window
        return bool(day <= self._opened_through.get(rail, date.min))

    def session_of(self, payment: Payment) -> RailSession | None:
        return self._sessions.get((payment.rail, payment.window_date, payment.window_name))

    def could_go_at(self, payment: Payment) -> datetime:
        """Return the payment's release time or, if that is later, when its file is made."""
        session = self.session_of(payment)
        return max(payment.release_at, (session and session.releases_from) or payment.release_at)

    def awaits_its_turn(self, payment: Payment) -> bool:
        """Whether the payment's window has yet to open, or its file is not yet to be made."""
        if session := self.session_of(payment):
            return session.state is SessionState.PENDING or session.awaits_file(self._now)
        opened_through = self._opened_through.get(payment.rail, date.min)
        return payment.window_date is not None and opened_through < payment.window_date
