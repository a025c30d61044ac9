"""When a declined card is tried again."""

from dataclasses import replace

import pytest

from actors.rules import retries
from storage.model.payments import RecentRetries, State
from storage.model.reasons import BankReason, Reason
from tests.rules.records import NEW_YEAR, NOW, OTHER_ID, at, attempt, charge, payment, table


@table(
    "now, expected",
    {
        "first": ("01-12", "01-13"),
        "second": ("01-13", "01-15"),
        "third": ("01-15", "01-19"),
        "by hand": ("01-14", "01-15"),
        "last": ("01-19", None),
    },
)
def test_a_card_is_tried_1_3_and_7_days_after_it_first_failed(now, expected):
    earlier = [attempt(finished_at=NOW), attempt(finished_at=NEW_YEAR, payment_method_id=OTHER_ID)]
    when = retries.after_decline(
        attempt(2), BankReason.DECLINED, earlier, retries.USUAL_CARD_DAYS, at(f"{now} 06:00")
    )
    assert when == (expected and at(f"{expected} 06:00"))


@table(
    "declined, reason, again",
    {
        "no funds": (attempt(), BankReason.INSUFFICIENT_FUNDS, True),
        "over its limit": (attempt(), BankReason.OVER_LIMIT, True),
        "expired": (attempt(), BankReason.CARD_EXPIRED, False),
        "the bank says not to": (attempt(retryable=False), BankReason.DECLINED, False),
        "seventh attempt": (attempt(7), BankReason.DECLINED, True),
        "eighth attempt": (attempt(8), BankReason.DECLINED, False),
    },
)
def test_only_a_soft_decline_is_retried_and_up_to_eight_attempts(declined, reason, again):
    assert bool(retries.after_decline(declined, reason, [], [1], NOW)) is again


@pytest.mark.parametrize(
    ("in_a_day", "in_30_days", "allowed"), [(8, 13, True), (9, 9, False), (0, 14, False)]
)
def test_a_card_has_under_10_retries_in_a_day_and_15_in_30_days(in_a_day, in_30_days, allowed):
    assert retries.networks_allow_another(RecentRetries(in_a_day, in_30_days)) is allowed


@table(
    "made, retried",
    {
        "a card now": (charge(), False),
        "a card later": (charge(release_at=at("01-12 06:01")), True),
        "ACH now": (payment(), True),
    },
)
def test_a_card_payment_made_now_is_not_retried_unless_it_asks(made, retried):
    assert retries.by_default(made, NOW) is retried


@table(
    "changes, paid",
    {
        "declined": ({}, True),
        "dismissed": ({"dismissed": True}, False),
        "retry is off": ({"retry": False}, False),
        "more than its bill": ({"exceeds_bill": True}, False),
        "settled": ({"state": State.SETTLED}, False),
        "stopped": ({"reason": BankReason.PAYMENT_STOPPED}, False),
        "disputed": ({"reason": BankReason.UNAUTHORIZED}, False),
        "parked for its method": ({"state": State.PARKED, "reason": Reason.METHOD_BLOCKED}, True),
        "parked after a dispute": (
            {"state": State.PARKED, "reason": Reason.MANDATE_REVOKED},
            False,
        ),
    },
)
def test_a_new_method_pays_only_what_is_still_wanted(changes, paid):
    failed = payment(state=State.FAILED, reason=BankReason.DECLINED, attempt_count=1)
    assert retries.follows_new_method(replace(failed, **changes)) is paid
