"""What the actors report, for the daemon to count."""

from datetime import timedelta
from typing import Protocol

from storage.records import Payment


class Observer(Protocol):
    def released(self, payment: Payment, lateness: timedelta) -> None: ...

    def finished(self, payment: Payment) -> None:
        """It has settled, failed, been returned or been parked."""
