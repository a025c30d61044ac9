"""What Stripe's errors mean: trouble with the account, a refusal of one request, or a decline."""

import re

from pydantic import BaseModel, Field

from gateway.cards import Decline, DeclineReason
from gateway.errors import Refused, quotable

_REASONS = {
    "insufficient_funds": DeclineReason.INSUFFICIENT_FUNDS,
    "card_velocity_exceeded": DeclineReason.OVER_LIMIT,
    "withdrawal_count_limit_exceeded": DeclineReason.OVER_LIMIT,
    "expired_card": DeclineReason.CARD_EXPIRED,
    "incorrect_number": DeclineReason.INVALID_CARD,
    "invalid_number": DeclineReason.INVALID_CARD,
    "invalid_account": DeclineReason.INVALID_CARD,
    "stop_payment_order": DeclineReason.PAYMENT_STOPPED,
    "authentication_required": DeclineReason.AUTHENTICATION_REQUIRED,
    "payment_intent_authentication_failure": DeclineReason.AUTHENTICATION_REQUIRED,
}
# The issuer will approve no charge of this card.
_OF_A_DEAD_CARD = {
    "fraudulent",
    "highest_risk_level",
    "incorrect_number",
    "invalid_account",
    "invalid_number",
    "lost_card",
    "pickup_card",
    "revocation_of_all_authorizations",
    "revocation_of_authorization",
    "stolen_card",
    "transaction_not_allowed",
}
# Every request would be refused for these, whoever's payment it was.
_OF_THE_ACCOUNT = {
    "account_invalid",
    "api_key_expired",
    "capability_not_active",
    "livemode_mismatch",
    "parameter_unknown",
    "payment_method_unactivated",
    "platform_api_key_expired",
    "secret_key_required",
    "testmode_charges_only",
    "tls_version_unsupported",
}
_NAMES_THE_ACCOUNT = re.compile(r"\b(your account|api key|api version)\b", re.IGNORECASE)


class Error(BaseModel):
    """An error from Stripe. Its `message` can quote what was sent, so it is seldom shown."""

    type: str = ""
    code: str | None = None
    param: str | None = None
    message: str | None = Field(None, repr=False)
    decline_code: str | None = None
    advice_code: str | None = None

    @property
    def words(self) -> str:
        return quotable(self.message or self.code or self.type)

    @property
    def refuses_numbers(self) -> bool:
        """Whether it refuses a raw card number. Stripe has no code for that."""
        return "card numbers directly" in (self.message or "")

    @property
    def has_nothing_left(self) -> bool:
        """Whether it refuses a refund because the charge's money has gone back in another way."""
        return self.code in ("charge_already_refunded", "charge_disputed") or self.param == "amount"

    @property
    def is_of_the_account(self) -> bool:
        if self.code or self.param or self.type == "card_error" or self.refuses_numbers:
            return self.code in _OF_THE_ACCOUNT
        return bool(_NAMES_THE_ACCOUNT.search(self.message or ""))

    def decline(self) -> Decline:
        """Return the decline that this is. Stripe's advice is about one charge, never the card."""
        if self.is_of_the_account:
            return Decline(DeclineReason.ACCOUNT_TROUBLE)
        code = self.decline_code or self.code or ""
        reason = _REASONS.get(code, DeclineReason.DECLINED)
        if code in _OF_A_DEAD_CARD:
            return Decline(reason, retryable=False, card_is_dead=True)
        if reason in (DeclineReason.AUTHENTICATION_REQUIRED, DeclineReason.CARD_EXPIRED):
            return Decline(reason)
        if self.advice_code == "confirm_card_data" and reason is not DeclineReason.PAYMENT_STOPPED:
            return Decline(DeclineReason.CARD_DETAILS)
        is_advised = self.advice_code in (None, "try_again_later")
        return Decline(reason, is_advised and reason is not DeclineReason.PAYMENT_STOPPED)


class Failure(BaseModel):
    """The body of an error reply."""

    error: Error


class StripeRefused(Refused):
    """A refusal of one request, with Stripe's error."""

    def __init__(self, error: Error) -> None:
        super().__init__(error.code or error.type)
        self.error = error
