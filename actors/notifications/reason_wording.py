"""Why a payment was not made, in a payer's words. Each follows "because"."""

from storage.model.reasons import AnyReason, BankReason, Reason

_CAUSES: dict[AnyReason | None, str] = {
    BankReason.INSUFFICIENT_FUNDS: "the balance was too low",
    BankReason.UNCOLLECTED_FUNDS: "a recent deposit had not cleared",
    BankReason.OVER_LIMIT: "it would have gone over the card's credit limit",
    BankReason.CARD_EXPIRED: "the card has expired",
    BankReason.INVALID_CARD: "the card's number is no longer valid",
    BankReason.AUTHENTICATION_REQUIRED: "the card's bank wants you to confirm it",
    BankReason.CARD_DETAILS: "the card's bank says that its details need checking",
    BankReason.DECLINED: "the card's bank declined it",
    BankReason.ACCOUNT_CLOSED: "the account is closed",
    BankReason.NO_ACCOUNT: "the bank could not find the account",
    BankReason.INVALID_ACCOUNT: "the account number is not valid",
    BankReason.ACCOUNT_FROZEN: "the account is frozen",
    BankReason.NOT_A_TRANSACTION_ACCOUNT: "this kind of account cannot be used for payments",
    BankReason.UNAUTHORIZED: "the account's holder told the bank that it was not authorized",
    BankReason.AUTHORIZATION_REVOKED: "the account's holder has withdrawn their authorization",
    BankReason.OUTSIDE_TERMS: "the account's holder told the bank that it was not as agreed",
    BankReason.PAYMENT_STOPPED: "the account's holder stopped it",
    BankReason.DUPLICATE: "the bank took it for a duplicate",
    BankReason.DECEASED: "the bank has told us that the account's holder has died",
    BankReason.QUESTIONABLE: "the bank has doubts about it",
    BankReason.INVALID_BANK: "the account's routing number is no longer valid",
    BankReason.RETURNED: "the bank sent it back",
    Reason.REJECTED: "the payment network rejected it",
    Reason.REFUSED: "our payment provider could not take it",
    Reason.ACCOUNT_TROUBLE: "our payment provider cannot take payments just now",
    Reason.NEVER_SENT: "it never reached the bank",
    Reason.TOO_LATE: "it could not be made within three days of its date",
    Reason.TOO_LATE_TO_REVERSE: "the five banking days allowed for that ran out",
    Reason.NOTHING_LEFT: "the payment's money has already gone back in another way",
    Reason.CANCELLED: "that was called off",
    Reason.OVER_CAP: "it is more than the limit that you set",
    Reason.NOT_APPROVED: "a second person did not approve it in time",
    Reason.NOT_FUNDED: "the balance did not cover it in time",
    Reason.CORE_REFUSED: "the account that it is paid from cannot be used",
    Reason.OVER_EXPOSURE_LIMIT: "it would take your unsettled payments over their limit",
    Reason.STALE_BALANCE: "we have had no recent balance to check it against",
    Reason.NOTHING_OWED: "the balance has recovered without it",
    Reason.SCHEDULE_REPLACED: "it was owed before this schedule was made, and you may have paid it",
    Reason.DEPOSIT_LOOP: "your automatic transfers seem to be passing the same money round",
    Reason.FIRST_LEG_RETURNED: "the payment that was to fund it has gone back",
    Reason.METHOD_BLOCKED: "the bank has refused this card or account",
    Reason.METHOD_DELETED: "its card or account has been removed",
    Reason.NOT_VERIFIED: "the account has not been verified",
    Reason.MANDATE_EXPIRED: "your authorization for the account has expired",
    Reason.MANDATE_REVOKED: "the bank has told us that debits of the account are not authorized",
    Reason.AWAITING_CORRECTION: (
        "we are checking a correction of the account's details with the bank"
    ),
    Reason.REFERENCE_TOO_LONG: "its reference is too long for the bank to carry whole",
    Reason.SEC_CODE_NOT_SERVED: "our bank cannot take a payment that was authorized in this way",
    Reason.OVER_MANDATE: "it is more than you have authorized for the account",
    Reason.OVER_DAILY_LIMIT: "it is more than your daily limit",
    Reason.OVER_RAIL_LIMIT: "it is more than can be sent in this way",
    Reason.AMOUNT_LOWERED: "its schedule's amount or total has been lowered",
    Reason.POSSIBLE_DUPLICATE: "you have made another payment like it",
    Reason.SCHEDULE_PAUSED: "its schedule is paused",
    Reason.SCHEDULE_CLOSED: "its schedule was closed",
    Reason.SCHEDULE_ENDED: "its schedule now ends before its date",
    Reason.USER_FROZEN: "payments from your account with us are suspended",
    Reason.USER_CLOSED: "your account with us is closed",
}
_DEFAULT_CAUSE = "it needs a review"

_RENEW = "Renew your authorization or choose another way to pay, and then retry it."
_REPLACE = "Replace the card or account, and we will make the payment."
_REMEDIES: dict[AnyReason | None, str] = {
    Reason.OVER_CAP: "To have it paid, approve this amount or raise your limit.",
    Reason.NOT_FUNDED: "To have it paid, add money and then retry it.",
    Reason.CORE_REFUSED: "To have it paid, choose another account and then retry it.",
    Reason.STALE_BALANCE: "To have it paid, retry it once your balance is up to date.",
    Reason.SCHEDULE_REPLACED: "To have it paid, retry it.",
    Reason.DEPOSIT_LOOP: (
        "To have it paid, retry it. Get in touch to have the transfers start again."
    ),
    Reason.FIRST_LEG_RETURNED: "If that one is paid after all, we will send this one.",
    Reason.METHOD_BLOCKED: _REPLACE,
    Reason.METHOD_DELETED: _REPLACE,
    Reason.MANDATE_EXPIRED: _RENEW,
    Reason.MANDATE_REVOKED: "If you still owe it, retry it with another way to pay.",
    Reason.REFERENCE_TOO_LONG: "Give it a shorter reference, and we will make it.",
    Reason.OVER_MANDATE: _RENEW,
    Reason.SEC_CODE_NOT_SERVED: _RENEW,
    BankReason.NOT_A_TRANSACTION_ACCOUNT: _REPLACE,
    Reason.AMOUNT_LOWERED: (
        "If you owe this amount, retry it. If not, cancel it and pay the right one."
    ),
    Reason.POSSIBLE_DUPLICATE: "If you owe both, retry it. If not, cancel it.",
    Reason.SCHEDULE_ENDED: (
        "If you owe it, have the schedule end later and then retry it. If not, cancel it."
    ),
    Reason.SCHEDULE_PAUSED: "To have it paid, resume the schedule and then retry it.",
}


def short_cause(reason: AnyReason | None) -> str:
    """Return the words that follow "because" in telling a payer of this reason."""
    return _CAUSES.get(reason, _DEFAULT_CAUSE)


def remedy_for_parked(reason: AnyReason | None) -> str:
    """Return what a payer can do about a payment that is parked for this reason."""
    return _REMEDIES.get(reason, "We will look into it, and make it or cancel it.")
