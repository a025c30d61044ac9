"""Checking a Nacha file against its user's limits, permissions and core accounts."""

from collections import Counter
from datetime import date
from uuid import UUID

from actors.commands.methods import core_accounts
from actors.commands.originators import submitters
from actors.rules import validation
from actors.rules.originators.permissions import OwnCompany
from actors.rules.refusals import Invalid
from daemon.imports.nacha_order import NachaImport
from daemon.imports.nacha_survey import Survey
from daemon.store import Store
from gateway.money import dollars
from gateway.nacha.records import Totals
from storage.model.operator.core import Instruction
from storage.model.payments import Direction
from storage.model.users import User
from storage.postgres.database import Connection, Transaction
from storage.tables.core import core_transfers
from storage.tables.originators import approvals, originators
from storage.tables.payments.batches import Batch


def check_daily_limit(survey: Survey, dates: dict[date | None, date], user: User) -> None:
    """Find dates whose credits exceed the daily limit. They go together, so they could never go."""
    if (limit := user.daily_limit_cents) is None:
        return
    cents: Counter[date] = Counter()
    for stated, day in dates.items():
        cents[day] += survey.credit_cents[stated]
    for stated, day in dates.items():
        total = f"The credits for {day} come to {dollars(cents[day])}"
        of_user = f"this user's daily limit of {dollars(limit)}"
        if cents[day] > limit:
            remedy = "A payroll goes whole or waits whole, so raise the limit first"
            survey.findings.add((survey.dates[stated], f"{total}, over {of_user}. {remedy}."))
        elif cents[day]:
            rule = "They go whole or, if other payments have left too little of it, wait whole"
            survey.notes.add((survey.dates[stated], f"{total}, within {of_user}. {rule}."))


def needs_approval(survey: Survey, user: User) -> bool:
    threshold_cents, totals = user.approval_over_cents, survey.totals
    is_over = (
        threshold_cents is not None and totals.debit_cents + totals.credit_cents > threshold_cents
    )
    return is_over and bool(survey.dates)


async def check_originator(
    tx: Transaction, store: Store, order: NachaImport, survey: Survey, user: User
) -> None:
    """Find what the user may not send, and note what will have to wait."""
    own = OwnCompany(store.originator.company_id, store.originator.company_name)
    survey.findings.add(*await survey.origination.faults(tx, user, own))
    if needs_approval(survey, user):
        refusal = submitters.no_submitter(user.approval_over_cents or 0)
        if order.submitted_by:
            survey.notes.add((1, "This will not go until a second person approves it."))
        elif order.dry_run:
            survey.findings.add(
                (1, f"{refusal} Give --submitted-by, or `submitted_by` in the API.")
            )
        else:
            raise refusal
    if fault := _why_wrong_core_account(order, survey.totals):
        survey.findings.add((1, fault))
    limit_cents, totals = user.exposure_limit_cents, survey.totals
    if limit_cents is not None and totals.debit_cents + totals.credit_cents > limit_cents:
        limit = f"this user's exposure limit of {dollars(limit_cents)}"
        survey.notes.add((1, f"This comes to more than {limit}. What does not fit will wait."))


def _why_wrong_core_account(order: NachaImport, totals: Totals) -> str | None:
    """Return why the one core account that is named cannot be what was meant."""
    if bool(order.funded_from) == bool(order.credited_to):
        return None
    if order.credited_to and not totals.debit_cents:
        return "This has no debits for `credited_to`. Credits are paid from `funded_from`."
    if order.funded_from and not totals.credit_cents:
        return "This has no credits for `funded_from`. Debits are paid into `credited_to`."
    if totals.debit_cents == totals.credit_cents:
        return (
            "This file is balanced by its own offset, so a core account on one side would move its "
            "money twice. Take out the offset, or give both `funded_from` and `credited_to`."
        )
    return None


async def core_accounts_of(conn: Connection, order: NachaImport) -> dict[Direction, UUID]:
    named = {Direction.CREDIT: order.funded_from, Direction.DEBIT: order.credited_to}
    if order.funded_from and order.funding_account:
        raise Invalid("funding_account", "The core checks the balance of `funded_from`. Omit this.")
    return {
        direction: (
            await core_accounts.find(conn, order.user_id, id, validation.core_field(direction))
        ).id
        for direction, id in named.items()
        if id
    }


async def record_origination(
    tx: Transaction, order: NachaImport, survey: Survey, batch: Batch
) -> None:
    """Bind a user to their first file's company ids, and record who submitted the batch."""
    if company_ids := survey.origination.company_ids:
        await originators.bind(tx, batch.user_id, company_ids)
    if order.submitted_by:
        await approvals.submit(tx, batch.user_id, "batches", batch.id, order.submitted_by)
    # After a restore, the core may have moved money for this batch already.
    instruction = Instruction(batch.user_id, batch.id, is_batch=True)
    if (
        order.funded_from
        or order.credited_to
        or await core_transfers.of_instructions(tx, [instruction])
    ):
        await core_transfers.add_review(tx, instruction, tx.now)
