-- name: get
select * from schedules where user_id = $1 and id = $2;

-- name: lock
select * from schedules where user_id = $1 and id = $2 for no key update;

-- name: several
select s.* from unnest($1::text[], $2::uuid[]) as key (user_id, id),
lateral (select * from schedules where user_id = key.user_id and id = key.id limit 1) s;

-- name: page
select * from schedules
where user_id = $1 and ($2::uuid is null or id > $2)
  and ($3::text is null or name = $3)
  and ($4::text is null or reference = $4)
  and (status = 'active' or not $8)
  and ($5::text is null or $5 = case
       when status = 'active' and paused and coalesce(
           (business_now() at time zone time_zone)::date < paused_until, true) then 'paused'
       else status end)
  and ($6::uuid is null or $6 in (payment_method_id, core_account_id))
order by id limit $7;

-- name: repeating_by
-- The schedules that may have a second date by $1.
select * from schedules
where status = 'active' and trigger is null and next_due <= $1 and series -> 'repeat' <> 'null'
  and (next_due + 21 <= $1 or may_repeat_within_three_weeks(series, retimed_at))
  and (user_id, id) > ($2, $3)
order by user_id, id limit $4;

-- name: next_due_by
-- An open schedule's next date always has a waiting payment, and so needs no index of its own.
select user_id, schedule_id from payments
where state = 'warehoused' and schedule_id is not null and cause is null and attempt_count = 0
  and due_date <= $1::date - 21
order by due_date limit $2;

-- name: repeating_by_among
-- This is `repeating_by`, for when $5 and $6 name all that `next_due_by` finds.
(select * from schedules
 where status = 'active' and trigger is null and may_repeat_within_three_weeks(series, retimed_at)
   and next_due <= $1 and (user_id, id) > ($2, $3)
 order by user_id, id limit $4)
union
select s.* from unnest($5::text[], $6::uuid[]) as key (user_id, id),
lateral (select * from schedules where user_id = key.user_id and id = key.id limit 1) s
where (status = 'active' and trigger is null and series -> 'repeat' <> 'null' and next_due + 21 <= $1)
  and (key.user_id, key.id) > ($2, $3)
order by user_id, id limit $4;

-- name: keep_imports_out
select pg_try_advisory_xact_lock_shared(hashtext('duly.import'));

-- name: lock_imports
select pg_advisory_xact_lock(hashtext('duly.import'));

-- name: prior
select key.id,
       (select sealed_import_digest from schedules s
        where s.user_id = key.user_id and s.id = key.id) as sealed_import_digest,
       exists (select from schedules s
               where s.user_id = key.user_id and lower(s.name) = lower(key.name)
                 and s.status = 'active') as name_in_use,
       array(select due_date from payments p
             where p.user_id = key.user_id and p.schedule_id = key.id and p.cause is null) as taken
from unnest($1::text[], $2::uuid[], $3::text[]) as key (user_id, id, name);

-- name: add
insert into schedules (
    user_id, id, name, status, paused, paused_until, merchant, reference, payment_method_id,
    amount_cents, rail, direction, convention, priority, time_of_day, time_zone, series, next_due,
    captured_at, sealed_import_digest, request_digest, same_day, window_name, payroll,
    varies, line_items, funding, trigger, disarmed, bill_expected_at, bill_missing, retry,
    payer_may_edit, earlier_amounts, shortfall_cents, in_a_loop, metadata,
    purpose, sealed_remittance, total_cents, planned_cents, core_account_id,
    capture_order)
select
    user_id, id, name, status, paused, paused_until, merchant, reference, payment_method_id,
    amount_cents, rail, direction, convention, priority, time_of_day, time_zone, series, next_due,
    captured_at, sealed_import_digest, request_digest, same_day, window_name, payroll,
    varies, line_items, funding, trigger, disarmed, bill_expected_at, bill_missing, retry,
    payer_may_edit, earlier_amounts, shortfall_cents, in_a_loop, metadata,
    purpose, sealed_remittance, total_cents, planned_cents, core_account_id,
    nextval('capture_order')
from jsonb_populate_recordset(null::schedules, $1);

-- name: save
update schedules
set name = new.name, status = new.status, paused = new.paused, paused_until = new.paused_until,
    merchant = new.merchant, reference = new.reference, payment_method_id = new.payment_method_id,
    amount_cents = new.amount_cents, convention = new.convention, priority = new.priority,
    time_of_day = new.time_of_day, time_zone = new.time_zone, series = new.series,
    next_due = new.next_due, rail = new.rail, same_day = new.same_day,
    window_name = new.window_name, payroll = new.payroll, retimed_at = new.retimed_at,
    varies = new.varies, line_items = new.line_items,
    funding = new.funding, trigger = new.trigger, fired_on = new.fired_on, disarmed = new.disarmed,
    bill_expected_at = new.bill_expected_at, bill_missing = new.bill_missing,
    paused_at = new.paused_at, paused_by_payer = new.paused_by_payer, retry = new.retry,
    payer_may_edit = new.payer_may_edit, earlier_amounts = new.earlier_amounts,
    shortfall_cents = new.shortfall_cents, in_a_loop = new.in_a_loop, metadata = new.metadata,
    purpose = new.purpose, sealed_remittance = new.sealed_remittance,
    total_cents = new.total_cents, planned_cents = new.planned_cents,
    core_account_id = new.core_account_id
from jsonb_populate_recordset(null::schedules, $1) new
where schedules.user_id = new.user_id and schedules.id = new.id;

-- name: lock_watching
select s.*
from (select distinct * from unnest($1::text[], $2::text[]) order by 1, 2) as key (user_id, watches),
lateral (select * from schedules
         where user_id = key.user_id and watches = key.watches and status = 'active'
         order by capture_order for no key update) s;

-- name: leads_to_credit
-- Whether a credit follows any of these schedules or payments, by however many legs.
with recursive legs as (
    select id, direction from schedules
    where user_id = $1 and status = 'active' and watches = any(
        array(select 'settled:' || id from unnest($2::uuid[]) as id))
    union
    select s.id, s.direction from legs
    join schedules s on s.user_id = $1 and s.status = 'active' and s.watches = 'settled:' || legs.id
)
select exists (select from legs where direction = 'credit');

-- name: may_be_the_payers
select coalesce(
    (select actor like 'user:%' from changes
     where user_id = $1 and subject = 'schedules' and subject_id = $2::uuid::text
     order by number limit 1),
    exists (select from payments where user_id = $1 and schedule_id = $2));

-- name: lookalike
-- A schedule that a restore has lost has no name, so its payment's payee or amount stands in for one.
select p.* from payments p
left join schedules s on s.user_id = p.user_id and s.id = p.schedule_id
where p.user_id = $1 and p.schedule_id is not null and p.due_date between $6 and $2 and p.cause is null
  and p.state not in ('cancelled', 'failed', 'returned')
  and coalesce(lower(s.name) = lower($3),
               p.due_date = $2 and (lower(p.merchant) = lower($4) or p.amount_cents = $5))
limit 1;

-- name: planned_cents
select coalesce(sum(amount_cents), 0)::bigint from payments
where user_id = $1 and schedule_id = $2 and (state <> 'cancelled' or dismissed)
  and (state, reason) is distinct from ('parked', 'paid_elsewhere');

-- name: last_due_dates
select due_date from payments
where user_id = $1 and schedule_id = $2 and cause is null and due_date < $3
order by due_date desc limit $4;

-- name: cents_ahead_of
-- What a total must cover before this payment: the earlier ones that count, and any that is sent.
select coalesce(sum(amount_cents), 0)::bigint from payments
where user_id = $1 and schedule_id = $2 and due_date <> $3
  and (state <> 'cancelled' or dismissed)
  and (state, reason) is distinct from ('parked', 'paid_elsewhere')
  and (due_date < $3 or state in ('released', 'submitted', 'acknowledged', 'settled'));

-- name: by_id
select * from schedules where id = $1;
