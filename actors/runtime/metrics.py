"""What the actors report, for the daemon to count."""

from datetime import timedelta
from enum import StrEnum
from typing import Protocol

from storage.model.payments import Payment


class FailureKind(StrEnum):
    """What has failed, where that is neither the database nor a call to a provider's API."""

    BANK_FOLDER = "bank_folder"
    MAIL_DELIVERY = "mail_delivery"
    WEBHOOK_DELIVERY = "webhook_delivery"
    PROVIDER_WEBHOOK = "provider_webhook"


class PaymentMetrics(Protocol):
    """Counts payments as they are released and as they finish, and the failures around them."""

    def released(self, payment: Payment, lateness: timedelta) -> None: ...

    def finished(self, payment: Payment) -> None:
        """Count a payment that has settled, failed, been returned or been parked."""

    def count_failure(self, kind: FailureKind) -> None: ...
