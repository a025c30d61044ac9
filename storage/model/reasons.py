"""Why a payment is in its state."""

from enum import StrEnum


class Reason(StrEnum):
    """Why Duly has delayed, parked or cancelled a payment, or why it never reached a bank."""

    ACCOUNT_TROUBLE = "account_trouble"  # with the operator's own account at the provider
    ADOPTED = "adopted"
    AMOUNT_LOWERED = "amount_lowered"
    AUTHENTICATING = "authenticating"  # its payer is there to confirm it with their bank
    AWAITING_APPROVAL = "awaiting_approval"
    AWAITING_BALANCE = "awaiting_balance"
    AWAITING_CORE = "awaiting_core"  # to confirm its funding
    AWAITING_CORRECTION = "awaiting_correction"
    AWAITING_DEPOSIT = "awaiting_deposit"  # in the core account that is to fund it
    AWAITING_FUNDS = "awaiting_funds"
    BILL_CORRECTED = "bill_corrected"
    CALENDAR_CHANGED = "calendar_changed"
    CANCELLED = "cancelled"
    CORE_REFUSED = "core_refused"  # to fund it, and not for want of money
    DAILY_LIMIT = "daily_limit"
    DEPOSIT_LOOP = "deposit_loop"
    ERROR = "error"
    FIRST_LEG_RETURNED = "first_leg_returned"
    HELD_FOR_NEXT_WINDOW = "held_for_next_window"
    MANDATE_EXPIRED = "mandate_expired"
    MANDATE_REVOKED = "mandate_revoked"
    METHOD_BLOCKED = "method_blocked"
    METHOD_DELETED = "method_deleted"
    MISSED_WINDOW = "missed_window"
    NEVER_SENT = "never_sent"
    NOTHING_LEFT = "nothing_left"  # of its original, for a refund or a reversal to send back
    NOTHING_OWED = "nothing_owed"
    NOT_APPROVED = "not_approved"
    NOT_FUNDED = "not_funded"
    NOT_VERIFIED = "not_verified"
    OPERATOR = "operator"
    OVER_CAP = "over_cap"
    OVER_DAILY_LIMIT = "over_daily_limit"
    OVER_EXPOSURE_LIMIT = "over_exposure_limit"
    OVER_MANDATE = "over_mandate"
    OVER_RAIL_LIMIT = "over_rail_limit"
    PAID_ELSEWHERE = "paid_elsewhere"
    PAUSED = "paused"
    POSSIBLE_DUPLICATE = "possible_duplicate"
    PRENOTE = "prenote"
    RAIL_NOT_SERVED = "rail_not_served"
    REFERENCE_TOO_LONG = "reference_too_long"
    REFUSED = "refused"
    REJECTED = "rejected"
    RETRY = "retry"
    RETURN_PERIOD = "return_period"
    REVIEW = "review"  # a sanctions match, which the payer must not be told of
    SCHEDULE_CLOSED = "schedule_closed"
    SCHEDULE_ENDED = "schedule_ended"
    SCHEDULE_PAUSED = "schedule_paused"
    SCHEDULE_REPLACED = "schedule_replaced"
    SEC_CODE_NOT_SERVED = "sec_code_not_served"
    SHORT_BALANCE = "short_balance"  # in the operator's own account at the provider
    SKIPPED = "skipped"
    STALE_BALANCE = "stale_balance"
    TOO_LATE = "too_late"
    TOO_LATE_TO_REVERSE = "too_late_to_reverse"
    USER_CLOSED = "user_closed"
    USER_FROZEN = "user_frozen"


class BankReason(StrEnum):
    """Why the bank behind a card or an account would not pay: a decline's cause, or a return's."""

    INSUFFICIENT_FUNDS = "insufficient_funds"
    PAYMENT_STOPPED = "payment_stopped"
    # Only a card is declined or blocked for these.
    AUTHENTICATION_REQUIRED = "authentication_required"
    CARD_DETAILS = "card_details"
    CARD_EXPIRED = "card_expired"
    DECLINED = "declined"
    DISPUTED = "disputed"
    INVALID_CARD = "invalid_card"
    OVER_LIMIT = "over_limit"
    # Only a transfer is returned for these.
    ACCOUNT_CLOSED = "account_closed"
    ACCOUNT_FROZEN = "account_frozen"
    AUTHORIZATION_REVOKED = "authorization_revoked"
    DECEASED = "deceased"
    DUPLICATE = "duplicate"
    INVALID_ACCOUNT = "invalid_account"
    INVALID_BANK = "invalid_bank"
    NO_ACCOUNT = "no_account"
    NOT_A_TRANSACTION_ACCOUNT = "not_a_transaction_account"
    OUTSIDE_TERMS = "outside_terms"
    QUESTIONABLE = "questionable"
    RETURNED = "returned"
    UNAUTHORIZED = "unauthorized"
    UNCOLLECTED_FUNDS = "uncollected_funds"


class ReversalReason(StrEnum):
    """The mistakes for which Nacha allows an entry to be reversed."""

    DUPLICATE = "duplicate"
    WRONG_ACCOUNT = "wrong_account"
    WRONG_AMOUNT = "wrong_amount"
    WRONG_DATE = "wrong_date"


# No value is in both of these. The schema's function `is_reason` lists them, and refuses any other.
AnyReason = Reason | BankReason

# The reasons for a return which say that nobody stands behind the account's mandate any more.
REVOKING = frozenset(
    {
        BankReason.AUTHORIZATION_REVOKED,
        BankReason.DECEASED,
        BankReason.QUESTIONABLE,
        BankReason.UNAUTHORIZED,
    }
)

# A due payment that waits for one of these leaves the queue, or it would be read at every poll.
OUT_OF_LINE = frozenset(
    {
        Reason.AWAITING_APPROVAL,
        Reason.AWAITING_CORE,
        Reason.AWAITING_DEPOSIT,
        Reason.OVER_EXPOSURE_LIMIT,
        Reason.SHORT_BALANCE,
    }
)
