"""A long past, written straight into the tables: each schedule was paid every month for a while."""

from concurrent.futures import ThreadPoolExecutor

_PAST = """
set session_replication_role = replica;
with past as (
    select p.*, months >= {recent} as is_old, md5(id::text || months)::uuid as old_id,
           upper(left(md5(months || id::text), 19)) as receipt,
           (date '2026-12-20' - months * interval '1 month')::date as day,
           timestamptz '2026-12-20 11:00Z' - months * interval '1 month' as at
    from (select * from recent_payments where state = 'warehoused' order by user_id offset 0) p,
         generate_series({but}, {months} - 1) months
)
"""
_ROWS = (
    """insert into payments (
        user_id, id, shard, schedule_id, payment_method_id, merchant, amount_cents, line_items,
        awaiting_funds, rail, direction, priority, payroll, state, due_date, value_date,
        business_date, settlement_date, timing, released_on, captured_at, captured_zone,
        capture_order, release_at, attempt_count, receipt_number, archived)
    select user_id, old_id, shard, schedule_id, payment_method_id, merchant, amount_cents,
           line_items, false, rail, direction, priority, payroll, 'settled', day,
           case when is_old then day else '2026-12-31' end, day,
           day, timing, day, at, captured_zone, capture_order, at, 1, receipt, is_old
    from past""",
    """insert into payment_history (
        user_id, payment_id, at, actor, from_state, to_state, amount_cents, value_date,
        payment_method_id, written_in)
    select user_id, old_id, at, 'history', was, becomes, amount_cents, day, payment_method_id, null
    from past, (values (null, 'warehoused'), ('warehoused', 'released'), ('released', 'submitted'),
                       ('submitted', 'settled')) as moves (was, becomes)""",
    """insert into attempts (
        user_id, payment_id, number, payment_method_id, last4, request, rail, direction,
        amount_cents, business_date, claimed_at, epoch, provider_ref, submitted_at, outcome,
        finished_at, provider)
    select user_id, old_id, 1, payment_method_id, '4242', timing, rail, direction, amount_cents,
           day, at, 1, 'pi_' || receipt, at, 'settled', at, 'stripe'
    from past""",
    """insert into postings (
        user_id, payment_id, attempt, kind, debit_account, credit_account, amount_cents, date,
        posted_at, receipt_number, rail, direction, merchant, last4)
    select user_id, old_id, 1, 'settlement', 'clearing:' || rail, 'customer', amount_cents, day,
           at, receipt, rail, direction, merchant, '4242'
    from past""",
    """insert into outbox (user_id, id, payment_id, schedule_id, kind, facts, created_at,
                           fanned_out)
    select user_id, old_id, old_id, schedule_id, 'paid',
           jsonb_build_object('merchant', merchant, 'amount_cents', amount_cents, 'value_date', day,
                              'receipt_number', receipt), at, true
    from past""",
)


def add_history(database, months, recent, but=0):
    """The latest `recent` of each schedule's are dated so as not to be archived before January 8.

    The latest `but` months are left out. No provider knows of these payments, so an audit
    must begin after them.
    """
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                database.query,
                (_PAST.format(months=months, recent=recent, but=but) + rows for rows in _ROWS),
            )
        )
    database.query("call recount_payments()")
