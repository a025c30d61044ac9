-- name: submit
-- The first writer wins: any other intent for this attempt is never confirmed.
with moved as (
    update payments p
    set state = 'submitted', check_at = null
    from jsonb_to_recordset($1)
         as sent (user_id text, payment_id uuid, number smallint, provider_ref text)
    where p.user_id = sent.user_id and p.id = sent.payment_id
      and p.attempt_count = sent.number and p.state = 'released'
      and ($3 or not exists (select from holds where lifted_at is null))
    returning sent.*
)
update attempts a
set provider_ref = moved.provider_ref, submitted_at = $2
from moved
where a.user_id = moved.user_id and a.payment_id = moved.payment_id and a.number = moved.number
returning a.provider_ref;

-- name: record
-- Only the latest attempt moves its payment, and only once. An outcome with no provider's id says
-- that nothing was sent, which stops being true the moment that anyone submits.
with moved as (
    update payments p
    set state = o.state, reason = o.reason, check_at = null,
        settlement_date = o.settlement_date, receipt_number = o.receipt_number
    from jsonb_to_recordset($1) as o (
        user_id text, payment_id uuid, number smallint, provider_ref text, state text, reason text,
        retryable boolean, settlement_date date, receipt_number text)
    where p.user_id = o.user_id and p.id = o.payment_id and p.attempt_count = o.number
      and p.state = any(case when o.provider_ref is null then '{released}'
                             else '{submitted,acknowledged}' end::text[])
      and p.state <> o.state
    returning p.*, o.retryable
), finished as (
    update attempts a
    set outcome = moved.state, reason = moved.reason, retryable = moved.retryable, finished_at = $2
    from moved
    where a.user_id = moved.user_id and a.payment_id = moved.id and a.number = moved.attempt_count
      and moved.state <> 'acknowledged'
)
select * from moved;

-- name: note
with payment as (
    update payments set check_at = coalesce($7::timestamptz, check_at)
    where user_id = $1 and id = $2 and attempt_count = $3
      and state in ('released', 'submitted', 'acknowledged')
    returning id
)
update attempts
set key_generation = greatest(key_generation, $4), reason = $5, retryable = $6,
    checks = checks + ($7 is not null)::integer
from payment
where user_id = $1 and payment_id = payment.id and number = $3;

-- name: situation
select exists (select from holds where lifted_at is null) as held,
       exists (select from strays
               where user_id = $1 and payment_id = $2 and outcome = 'unmatched') as paid_elsewhere,
       clock_offset_us * interval '1 microsecond' as clock_offset,
       business_now() as now
from installation;
