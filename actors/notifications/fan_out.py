"""From the outbox to deliveries: who wants each notice, and by which channels.

A payroll's notices get no deliveries. They are counted into a summary, which is itself a notice.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from uuid import UUID

from actors.notifications.channels import Channel
from storage.model import identity
from storage.model.notices import Example, Notice, NoticeFacts, NoticeKind
from storage.model.payments import Direction
from storage.model.users import User
from storage.model.writes import Writes
from storage.postgres.database import Transaction
from storage.tables.notifications import deliveries, outbox
from storage.tables.notifications.deliveries import Delivery, DeliveryState
from storage.tables.notifications.outbox import StoredNotice, Summary
from storage.tables.payments.writes import flush
from storage.tables.users import users

_PAGE = 256
_EXAMPLES = 10
DAMAGED = "its row, or one that it is written from, is damaged"


async def fan_out_page(tx: Transaction, channels: Mapping[str, Channel]) -> bool:
    """Fan out a page of the outbox. Return False if it is empty, or another process has it."""
    if not await outbox.try_lock_fan_out(tx):
        return False
    page, damaged = await outbox.awaiting_fan_out(tx, _PAGE)
    single = [notice for notice in page if not notice.facts.payroll]
    known = await users.sound(tx, {notice.user_id for notice in single})
    damaged |= {n.number: (n.user_id, n.id) for n in single if n.user_id not in known}
    single = [notice for notice in single if notice.user_id in known]
    wanted = [
        Delivery(notice.user_id, notice.id, name, notice.id, tx.now, tx.now)
        for notice in single
        for name, channel in channels.items()
        if _wants(user := known[notice.user_id], notice) and channel.reaches(user, notice.kind)
    ]
    wanted += [  # as dead letters, which raise an alert, and can be replayed once it is put right
        Delivery(user_id, id, name, id, tx.now, tx.now, DeliveryState.DEAD, 0, tx.now, DAMAGED)
        for user_id, id in damaged.values()
        for name in channels
    ]
    await deliveries.add(tx, wanted)
    gathered = await _gather(tx, [notice for notice in page if notice.facts.payroll])
    taken = dict.fromkeys(damaged) | {notice.number: gathered.get(notice.id) for notice in page}
    await outbox.mark_fanned_out(tx, taken)
    due_summaries = await outbox.take_due_summaries(tx, _PAGE) if len(page) < _PAGE else []
    await flush(tx, Writes(notices=[_as_notice(summary) for summary in due_summaries]))
    return bool(taken or due_summaries)


def _wants(user: User, notice: Notice) -> bool:
    return (notice.facts.summary_of or notice.kind) not in user.muted


async def _gather(tx: Transaction, page: Sequence[StoredNotice]) -> dict[UUID, UUID]:
    """Count payroll notices into their summaries, and return the id of each one's summary."""
    found = await outbox.open_summaries(tx, {notice.user_id for notice in page})
    summaries, ids = {(s.user_id, s.kind, s.value_date, s.direction): s for s in found}, {}
    for notice in page:
        facts, at = notice.facts, notice.created_at
        key = (
            notice.user_id,
            notice.kind,
            facts.value_date or at.date(),
            facts.direction or Direction.CREDIT,
        )
        new_id = identity.notice(notice.id, NoticeKind.PAYROLL, "")
        was = summaries.get(key) or Summary(*key, new_id, 0, 0, (), at, at)
        example = Example(
            facts.merchant or "",
            facts.amount_cents or 0,
            facts.reason,
            facts.last4,
            facts.reversal_reason,
        )
        summaries[key] = replace(
            was,
            count=was.count + 1,
            amount_cents=was.amount_cents + example.amount_cents,
            examples=(*was.examples, example)[:_EXAMPLES],
            last_at=max(was.last_at, at),
        )
        ids[notice.id] = was.id
    await outbox.save_summaries(tx, list(summaries.values()))
    return ids


def _as_notice(summary: Summary) -> Notice:
    facts = NoticeFacts(
        summary_of=summary.kind,
        count=summary.count,
        amount_cents=summary.amount_cents,
        value_date=summary.value_date,
        direction=summary.direction,
        examples=summary.examples,
    )
    return Notice(summary.user_id, summary.id, None, None, NoticeKind.PAYROLL, facts)
