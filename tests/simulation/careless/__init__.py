"""People who mean one thing and do another, do it twice, or change their minds.

A story is one user's, over some days. It writes what that user means as debts in the diary, and the
auditor holds the providers' ledgers to those. The user does not know which requests Duly ought to
refuse: if one is taken that doubles a debt, the ledger shows it.

Duly may be down at any hour that a story waits for. It then goes on late, from what it finds.
"""

from functools import partial

from tests.simulation.careless import (
    core,
    declines,
    ends,
    events,
    money_back,
    payrolls,
    stops,
    terms,
)
from tests.simulation.careless.person import Person, WrongAnswer

STORIES = {
    "a payroll's date is corrected": partial(payrolls.correct_it, corrected="date"),
    "a payroll's amounts are corrected": partial(payrolls.correct_it, corrected="amounts"),
    "a payroll is replaced at the last minute": payrolls.replace_it_at_the_last_minute,
    "a payroll is corrected once it has gone": payrolls.correct_it_too_late,
    "a payroll is followed by a bonus": payrolls.add_a_bonus,
    "a payroll is sent for next week too": payrolls.send_next_weeks,
    "a one-off is posted twice with no key": declines.post_a_one_off_twice,
    "a declined payment is made with another card": declines.pay_with_another_card,
    "a waiting retry is dismissed": declines.dismiss_the_retry,
    "a returned debit is dismissed": declines.dismiss_a_returned_debit,
    "a declined card is replaced with no retry": declines.replace_the_card_with_no_retry,
    "a schedule with a new card is renamed": declines.rename_after_a_new_card,
    "a card is replaced as it is charged": declines.replace_the_card_as_it_is_charged,
    "an account is replaced while its debit is out": declines.replace_the_account_in_flight,
    "an account is replaced with no retry": declines.replace_the_account_with_no_retry,
    "a closed account is replaced days later": declines.replace_a_closed_account,
    "a debit is cancelled at the last minute": partial(stops.stop_a_debit, how=stops.cancel),
    "a schedule is closed at the last minute": partial(stops.stop_a_debit, how=stops.close),
    "a user is frozen at the last minute": partial(stops.stop_a_debit, how=stops.freeze),
    "a mandate ends at the last minute": partial(stops.stop_a_debit, how=stops.end_the_mandate),
    "a debit is amended at the last minute": stops.amend_a_debit,
    "a pause ends before the due date": stops.pause_over_the_release,
    "a pause lasts until the due date": stops.pause_until_the_due_date,
    "a pause begins after the due date": stops.pause_while_awaiting_funds,
    "a member skips their own bill payment": stops.skip_a_credit,
    "a bill is corrected to nothing and back": events.correct_a_bill_to_nothing_and_back,
    "a bill's amount and date are corrected": events.correct_a_bill,
    "a cancelled bill is revised": events.revise_a_cancelled_bill,
    "a paid bill is raised": events.raise_a_paid_bill,
    "a bill's schedule is made again": events.make_a_bills_schedule_again,
    "a bill is over its cap": events.report_a_bill_over_the_cap,
    "a balance falls just before midnight": events.report_a_fall_after_midnight,
    "a deposit is reported late and twice": events.report_a_deposit_late,
    "a tenant cuts the rent": terms.cut_the_rent,
    "a payer who may edit does so": terms.edit_with_leave,
    "the service raises a debit with no notice": terms.raise_with_no_notice,
    "the service raises a debit properly": terms.raise_properly,
    "an end is brought forward": partial(ends.end_it_before_an_amended_payment, put_back=False),
    "an end is put back": partial(ends.end_it_before_an_amended_payment, put_back=True),
    "a total is corrected": ends.correct_a_total,
    "debits have long references": partial(terms.use_long_references, direction="debit"),
    "credits have long references": partial(terms.use_long_references, direction="credit"),
    "a card is refunded in parts": money_back.refund_a_card_in_parts,
    "a refund's key is forgotten": money_back.refund_under_a_key_that_is_forgotten,
    "a card is refunded in the dashboard too": money_back.refund_in_the_dashboard_too,
    "a refund fails and is made again": money_back.refund_again_after_a_failure,
    "a charge is disputed": money_back.dispute_a_charge,
    "a debit is refunded": money_back.refund_a_debit,
    "a debit is reversed twice": money_back.reverse_a_debit_twice,
    "a debit is reversed at the last moment": money_back.reverse_at_the_last_moment,
    "a payroll is reversed": money_back.reverse_a_payroll,
    "money is moved between a member's accounts": core.move_money_between_accounts,
    "a funded bill is changed at the last minute": core.change_a_funded_bill,
    "a bill is paid from an empty account": core.pay_a_bill_with_no_money,
    "a bill is paid, and then the money deposited": core.pay_a_bill_and_then_deposit,
    "a funded bill is paid to a closed account": core.pay_a_bill_to_a_closed_account,
    "a payroll is funded and approved": core.fund_and_approve_a_payroll,
    "a loan is paid by ACH": core.pay_a_loan_by_ach,
    "a loan is paid by card": core.pay_a_loan_by_card,
}


async def tell(story, number, site, timeline, diary):
    person = Person(story, number, site, timeline, diary, (await site.now()).date())
    try:
        await STORIES[story](person)
    except WrongAnswer as answer:
        diary.wrong_answers.append(f"{story} ({person.user}): {answer}")
