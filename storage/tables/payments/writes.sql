-- name: add
insert into payments (
    user_id, id, schedule_id, payment_method_id, merchant, reference, amount_cents, rail,
    direction, priority, state, reason, due_date, value_date, captured_at, captured_zone,
    release_after, release_at, amended, request_digest, payroll, timing, window_date, window_name,
    calendar_version, cause, first_leg_id, line_items, funding, awaiting_funds, batch_id, company,
    sealed_addenda, retry, payer_may_edit, kind, original_payment_id, stated_reason, metadata,
    purpose, sealed_remittance, core_account_id,
    shard, capture_order)
select
    user_id, id, schedule_id, payment_method_id, merchant, reference, amount_cents, rail,
    direction, priority, state, reason, due_date, value_date, captured_at, captured_zone,
    release_after, release_at, amended, request_digest, payroll, timing, window_date, window_name,
    calendar_version, cause, first_leg_id, line_items, funding, awaiting_funds, batch_id, company,
    sealed_addenda, retry, payer_may_edit, kind, original_payment_id, stated_reason, metadata,
    purpose, sealed_remittance, core_account_id,
    shard_of(user_id, (select shards from installation)),
    coalesce((select capture_order from schedules s
              where s.user_id = new.user_id and s.id = new.schedule_id), nextval('capture_order'))
from jsonb_populate_recordset(null::payments, $1) new;

-- name: save
update payments
set state = new.state, reason = new.reason, payment_method_id = new.payment_method_id,
    merchant = new.merchant, reference = new.reference, amount_cents = new.amount_cents,
    priority = new.priority, value_date = new.value_date, business_date = new.business_date,
    release_at = new.release_at, captured_zone = new.captured_zone,
    attempt_count = new.attempt_count, amended = new.amended, rail = new.rail,
    payroll = new.payroll, timing = new.timing, window_date = new.window_date,
    window_name = new.window_name, calendar_version = new.calendar_version,
    released_on = new.released_on, settlement_date = new.settlement_date, due_date = new.due_date,
    line_items = new.line_items, funding = new.funding, funds_deadline = new.funds_deadline,
    awaiting_funds = new.awaiting_funds, agreed_cents = new.agreed_cents, dismissed = new.dismissed,
    retry = new.retry, payer_may_edit = new.payer_may_edit, check_at = new.check_at,
    exceeds_bill = new.exceeds_bill, batch_id = new.batch_id, stated_reason = new.stated_reason,
    sealed_addenda = new.sealed_addenda, metadata = new.metadata,
    purpose = new.purpose, sealed_remittance = new.sealed_remittance,
    core_account_id = new.core_account_id
from jsonb_populate_recordset(null::payments, $1) new
where payments.user_id = new.user_id and payments.id = new.id;

-- name: drop
delete from payments using jsonb_populate_recordset(null::payments, $1) old
where payments.user_id = old.user_id and payments.id = old.id;

-- name: add_attempts
-- A request is stored without its nulls and what the row's own columns say. See `stored_requests.py`.
insert into attempts (
    user_id, payment_id, number, payment_method_id, last4, request, rail, direction, amount_cents,
    business_date, hard_cutoff, claimed_at, epoch, provider_ref, submitted_at, key_generation, provider)
select
    user_id, payment_id, number, payment_method_id, last4,
    case when request @> jsonb_build_object('user_id', user_id, 'payment_id', payment_id,
                                            'attempt', number, 'amount_cents', amount_cents)
         then jsonb_strip_nulls(request) - '{user_id, payment_id, attempt, amount_cents}'::text[]
         else request end,
    rail, direction, amount_cents,
    business_date, hard_cutoff, claimed_at, epoch, provider_ref, submitted_at, key_generation, provider
from jsonb_populate_recordset(null::attempts, $1);

-- name: add_notices
-- Each keeps its method's last four digits as they now are.
insert into outbox (user_id, id, payment_id, schedule_id, kind, facts)
select user_id, id, payment_id, schedule_id, kind,
       jsonb_strip_nulls(facts || jsonb_build_object('last4', (
           select last4 from payment_methods m
           where m.user_id = new.user_id and m.id = (facts ->> 'payment_method_id')::uuid)))
from jsonb_populate_recordset(null::outbox, $1) new
where not exists (select from archived_outbox where user_id = new.user_id and id = new.id offset 0)
on conflict do nothing;
