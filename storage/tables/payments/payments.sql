-- name: get
select * from payments where user_id = $1 and id = $2;

-- name: lock
select * from payments where user_id = $1 and id = $2 for no key update;

-- name: set_metadata
update payments
set metadata = $3, amended = array_remove(amended, 'metadata') || '{metadata}'
where user_id = $1 and id = $2 returning *;

-- name: of_schedules
-- What bears on a schedule's future: the unfinished payments, any with a date still to come, and any
-- that a later end may reinstate.
select p.*
from unnest($2::uuid[], $3::date[]) as key (schedule_id, since)
join payments p on p.user_id = $1 and p.schedule_id = key.schedule_id
where p.due_date >= key.since or p.state in ('warehoused', 'parked', 'released', 'submitted', 'acknowledged')
   or p.reason = 'schedule_ended'
order by p.due_date;

-- name: waiting_on_method
select * from payments
where user_id = $1 and $2 in (payment_method_id, core_account_id) and state in ('warehoused', 'parked')
  and kind = 'payment'
order by value_date, id limit $3;

-- name: parked
select * from payments
where state = 'parked' and ($1::uuid is null or id > $1) and ($3::text is null or reason = $3)
order by id limit $2;

-- name: credits_use
select exists (select from payments
               where user_id = $1 and payment_method_id = $2 and direction = 'credit'
                 and kind = 'payment'
                 and (state in ('warehoused', 'parked')
                      or (state in ('failed', 'returned') and value_date >= $3)
                      -- A later end may reinstate it.
                      or (reason = 'schedule_ended' and greatest(value_date, due_date) >= $3
                          and (select status from schedules
                               where user_id = $1 and id = payments.schedule_id) <> 'closed')))
    or exists (select from schedules
               where user_id = $1 and payment_method_id = $2 and direction = 'credit'
                 and status <> 'closed');

-- name: history
select h.* from unnest($1::text[], $2::uuid[]) as key (user_id, id),
lateral (select * from payment_history where user_id = key.user_id and payment_id = key.id offset 0) h
order by h.number;

-- name: attempts
select * from attempts where user_id = $1 and payment_id = any($2) order by number;

-- name: several
select p.* from unnest($1::text[], $2::uuid[]) as key (user_id, id),
lateral (select * from payments where user_id = key.user_id and id = key.id limit 1) p;

-- name: schedule_of
select schedule_id from payments where user_id = $1 and id = $2;

-- name: was_made_by_payer
select actor like 'user:%' from payment_history where user_id = $1 and payment_id = $2
order by number limit 1;

-- name: unpaid
-- A later bill includes the unpaid one. A top-up is not wanted once the balance has recovered.
select id,
       (coalesce(cause, '') !~ '^balance:' or (
           select disarmed from schedules where user_id = $1 and id = p.schedule_id)) is true
       and (coalesce(cause, '') !~ '^(bill|balance):' or not exists (
           select from payments later
           where later.user_id = $1 and later.schedule_id = p.schedule_id
             and later.due_date >= p.due_date and later.captured_at > p.captured_at)) as is_still_owed
from payments p
where user_id = $1 and (value_date >= $4 or (state = 'parked' and attempt_count = 0))
  and ($2::uuid is null or payment_method_id = $2) and ($3::uuid is null or schedule_id = $3)
  and payment_method_id is distinct from $5 and not dismissed and kind = 'payment'
  and (state = 'parked' or (attempt_count > put_backs and state not in ('settled', 'cancelled')))
order by value_date, id;

-- name: follow_schedule
update payments
set retry = case when 'retry' = any(amended) then retry else $3 end,
    payer_may_edit = case when 'payer_may_edit' = any(amended) then payer_may_edit else $4 end
where user_id = $1 and schedule_id = $2 and (retry, payer_may_edit) <> ($3, $4)
  and (state in ('released', 'submitted', 'acknowledged', 'failed', 'returned')
       or (state = 'settled' and rail = 'ach' and not archived));

-- name: dismiss_settled
-- A debit that has settled can still come back.
update payments set dismissed = true
where user_id = $1 and value_date >= $4 and state = 'settled' and rail = 'ach' and not dismissed
  and ($2::uuid is null or payment_method_id = $2) and ($3::uuid is null or schedule_id = $3);

-- name: dismiss_unpaid_entries
update payments set dismissed = true
where user_id = $1 and batch_id = $2 and state in ('failed', 'returned') and not dismissed;

-- name: recent_retries
select waiting + made.in_a_day as in_a_day, waiting + made.in_30_days as in_30_days
from (select count(*) as waiting from payments
      where user_id = $1 and payment_method_id = $2 and id <> $3
        and state = 'warehoused' and attempt_count > 0 and attempt_count > put_backs) planned,
     (select count(*) filter (where claimed_at > $4::timestamptz - interval '24 hours') as in_a_day,
             count(*) as in_30_days
      from attempts
      where user_id = $1 and payment_method_id = $2 and number > 1
        and reason is distinct from 'account_trouble'
        and claimed_at > $4::timestamptz - interval '720 hours') made;

-- name: archive
-- Commands lock the user first, so none meets a row in the middle of its move.
with finished as (
    select p.user_id, p.id
    from recent_payments p, lateral (select from users where id = p.user_id
                                     for no key update skip locked) u
    where state in ('settled', 'failed', 'returned', 'cancelled') and value_date < $1
    order by value_date limit $2 for update of p skip locked
), moved as (
    update payments p set archived = true from finished
    where p.user_id = finished.user_id and p.id = finished.id and not p.archived
    returning 1
)
select count(*) from moved;

-- name: retries_like
select id from payments
where user_id = $1 and reference = $2 and amount_cents = $3 and direction = $4
  and state = 'warehoused' and attempt_count > 0 and attempt_count > put_backs and not archived
  and kind = 'payment'
order by id;

-- name: has_a_later_like_it
-- One that has failed counts if a new method would pay it. A day is allowed for time zones.
select exists (
    select from payments later
    where user_id = $1 and reference = $2 and amount_cents = $3 and direction = $4
      and schedule_id is null and batch_id is null and kind = 'payment'
      and value_date >= $5::date - 1 and (captured_at at time zone $6::text)::date >= $5
      and capture_order > (select capture_order from payments where user_id = $1 and id = $7)
      and state <> 'cancelled' and (state not in ('failed', 'returned') or (retry and not dismissed)));

-- name: when_cancelled_from_warehouse
select case when from_state = 'warehoused' then at end from payment_history
where user_id = $1 and payment_id = $2 and to_state = 'cancelled' and from_state <> to_state
order by number desc limit 1;

-- name: may_have_been_made_up
-- One that was made since the cancel need have little in common with it, and an older one more.
select exists (
    select from payments p
    join payments other on other.user_id = $1 and other.schedule_id is distinct from p.schedule_id,
    lateral (select lower(other.merchant) = lower(p.merchant) or other.reference = p.reference,
                    other.amount_cents = p.amount_cents,
                    least(abs(other.value_date - p.value_date), abs(other.due_date - p.due_date)) < 7
            ) alike (in_name, in_amount, in_date)
    where p.user_id = $1 and p.id = $2 and other.kind = 'payment' and other.direction = p.direction
      and other.value_date >= least($3::timestamptz::date, p.due_date, p.value_date) - 7
      and ((in_name or in_amount) and other.captured_at >= $3 or in_name and in_amount and in_date)
      and other.state <> 'cancelled'
      and (other.state not in ('failed', 'returned') or (other.retry and not other.dismissed)));

-- name: soonest
select * from payments where user_id = $1 and (state in ('warehoused', 'parked')) is true
order by value_date, id limit $2;

-- name: latest
select * from payments where user_id = $1 and state not in ('warehoused', 'parked')
order by value_date desc, id desc limit $2;
