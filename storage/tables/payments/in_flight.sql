-- A test of state beside a key is wrapped in IS TRUE. Statistics from a quiet hour would otherwise
-- have the planner walk the index of all payments in that state.

-- name: submit
-- The first writer wins: any other intent for this attempt is never confirmed.
with moved as (
    update payments p
    set state = 'submitted', check_at = null
    from jsonb_to_recordset($1)
         as sent (user_id text, payment_id uuid, number smallint, provider_ref text)
    where p.user_id = sent.user_id and p.id = sent.payment_id
      and p.attempt_count = sent.number and (p.state = 'released') is true
      and ($3 or not exists (select from restore_holds where lifted_at is null))
    returning sent.*
)
update only attempts a
set provider_ref = moved.provider_ref, submitted_at = $2
from moved
where a.user_id = moved.user_id and a.payment_id = moved.payment_id and a.number = moved.number
returning a.provider_ref;

-- name: record
-- Only the latest attempt moves its payment, and only from the states that the outcome names.
with moved as (
    update payments p
    set state = o.state, reason = o.reason, check_at = o.check_at,
        put_backs = p.put_backs + (o.state = 'warehoused')::integer,
        business_date = coalesce(o.business_date, p.business_date),
        value_date = coalesce(o.value_date, p.value_date),
        settlement_date = coalesce(o.settlement_date, p.settlement_date),
        receipt_number = coalesce(o.receipt_number, p.receipt_number)
    from jsonb_to_recordset($1) as o (
        user_id text, payment_id uuid, number smallint, from_states text[], state text, reason text,
        retryable boolean, business_date date, value_date date, settlement_date date,
        receipt_number text, return_code text, check_at timestamptz)
    where p.user_id = o.user_id and p.id = o.payment_id and p.attempt_count = o.number
      and p.state = any(o.from_states)
    returning p.*, o.retryable, o.return_code
), finished as (
    update attempts a
    set outcome = case moved.state when 'warehoused' then 'failed'
                                   else nullif(moved.state, 'acknowledged') end,
        business_date = moved.business_date, reason = moved.reason, retryable = moved.retryable,
        return_code = moved.return_code,
        finished_at = case when moved.state <> 'acknowledged' then $2::timestamptz end
    from moved
    where a.user_id = moved.user_id and a.payment_id = moved.id and a.number = moved.attempt_count
      and (moved.state <> 'acknowledged' or (a.business_date, a.reason, a.retryable)
           is distinct from (moved.business_date, moved.reason, moved.retryable))
)
select * from moved;

-- name: save_progress
with payment as (
    update payments set check_at = coalesce($8::timestamptz, check_at)
    where user_id = $1 and id = $2 and attempt_count = $3
      and (state in ('released', 'submitted', 'acknowledged')) is true
    returning id
)
update only attempts
set key_generation = greatest(key_generation, $4), reason = $5, retryable = $6, blocks_method = $7,
    checks = checks + ($8 is not null)::integer
from payment
where user_id = $1 and payment_id = payment.id and number = $3;

-- name: hold_status
select exists (select from restore_holds where lifted_at is null) as held,
       clock_offset_us * interval '1 microsecond' as clock_offset,
       business_now() as now
from installation;

-- name: lock
select p.*
from (select * from unnest($1::text[], $2::uuid[]) order by 1, 2) as key (user_id, id),
lateral (select * from payments where user_id = key.user_id and id = key.id for no key update) p;

-- name: attempts
select a.*
from unnest($1::text[], $2::uuid[]) as key (user_id, id),
lateral (select * from attempts where user_id = key.user_id and payment_id = key.id offset 0) a;

-- name: save_send_details
update only attempts a
set provider_ref = new.provider_ref, trace_number = new.trace_number, resent_at = new.resent_at,
    given_up = new.given_up
from jsonb_to_recordset($1) as new (
    user_id text, payment_id uuid, number smallint, provider_ref text, trace_number text,
    resent_at timestamptz, given_up boolean)
where a.user_id = new.user_id and a.payment_id = new.payment_id and a.number = new.number
  and a.outcome is null;

-- name: check_at
update payments p set check_at = new.at
from unnest($1::text[], $2::uuid[], $3::timestamptz[]) as new (user_id, id, at)
where p.user_id = new.user_id and p.id = new.id and (p.state in ('submitted', 'acknowledged')) is true
  and check_at is distinct from new.at;
