-- name: unfinished
select * from rail_days where rail = $1 and next_step is not null order by business_date;

-- name: latest
select * from rail_days where rail = $1 order by business_date desc limit 2;

-- name: lock
select * from rail_days where rail = $1 and business_date = $2 for no key update;

-- name: between
select * from rail_days
where ($1::text is null or rail = $1) and business_date between $2 and $3
order by business_date, rail;

-- name: started_at
select started_at from installation;

-- name: add
with days as (
    insert into rail_days (
        rail, business_date, covers_from, kickoff_at, ends_at, next_step, opened_at, closed_at,
        statement, log)
    select
        rail, business_date, covers_from, kickoff_at, ends_at, next_step, opened_at, closed_at,
        statement, log
    from jsonb_populate_recordset(null::rail_days, $1)
)
insert into rail_sessions (
    rail, business_date, name, state, same_day, opens_at, soft_cutoff, hard_cutoff, releases_from)
select rail, business_date, name, $3, same_day, opens_at, soft_cutoff, hard_cutoff, releases_from
from jsonb_populate_recordset(null::rail_sessions, $2);

-- name: drop
delete from rail_days where rail = $1 and business_date = $2;

-- name: save
update rail_days d
set next_step = new.next_step, opened_at = new.opened_at, closed_at = new.closed_at,
    statement = new.statement, log = new.log
from jsonb_populate_record(null::rail_days, $1) new
where d.rail = new.rail and d.business_date = new.business_date;

-- name: sessions
select * from rail_sessions
where ($1::text is null or rail = $1) and business_date between $2 and $3
order by business_date, rail, hard_cutoff;

-- name: lock_sessions
select * from rail_sessions where rail = any($1) and business_date >= $2 for share;

-- name: save_sessions
update rail_sessions s
set state = new.state, stopped = new.stopped, limit_cents = new.limit_cents, reopened = new.reopened
from jsonb_populate_recordset(null::rail_sessions, $1) new
where s.rail = new.rail and s.business_date = new.business_date and s.name = new.name;

-- name: lock_live_sessions
select s.*,
       exists (select from payment_counts
               where state in ('released', 'submitted') and rail = s.rail
                 and coalesce(window_date, business_date) = s.business_date
                 and coalesce(window_name, s.name) = s.name) as unacknowledged,
       exists (select from rail_days later
               where later.rail = s.rail and later.business_date > s.business_date
                 and later.opened_at is not null) as superseded
from rail_sessions s
where rail = $1 and state not in ('pending', 'rolled')
for no key update;

-- name: running
select * from rail_sessions where rail = $1 and state <> 'rolled' and state in ('open', 'draining')
order by business_date, hard_cutoff;

-- name: release_from
update rail_sessions set releases_from = $4 where rail = $1 and business_date = $2 and name = $3;

-- name: moved_from
-- The due date is compared as text, so that a damaged one fails in its own row and not here.
select window_date, window_name, amount_cents, id, user_id from payments
where state = 'warehoused' and rail = $1 and window_date <= $4
  and (window_date, window_name) <> ($2, $3) and timing ->> 'target' < $5
  and (window_date, window_name, amount_cents, id) > ($6, $7, $8, $9)
order by window_date, window_name, amount_cents, id limit $10;

-- name: mark_refilled
update rail_sessions set reopened = false where rail = $1 and business_date = $2 and name = $3;

-- name: has_waiting
select exists (select from payments
               where state = 'warehoused' and rail = $1 and window_date = $2 and window_name = $3);

-- name: count_waiting
select coalesce(sum(count), 0)::bigint from payment_counts
where state = 'warehoused' and rail = $1 and window_date = $2 and window_name = $3
  and release_at <= $4;

-- name: first_busy_date
select least(
    $3::date,
    (select min(business_date) from attempts where rail = $1 and business_date >= $2),
    (select min(window_date) from payments
     where state = 'warehoused' and rail = $1 and window_date >= $2));

-- name: warehoused
select exists (select from payments
               where state = 'warehoused' and rail = $1 and window_date = $2 and release_at <= $3
                 and window_name <> all(array(
                     select name from rail_sessions
                     where rail = $1 and business_date = $2 and releases_from > $3)));

-- name: hurry_unacknowledged
-- Past so many, the bank itself is late, and the rest are looked up in their own time.
update payments set check_at = null
where (user_id, id) in (
    select user_id, id from payments
    where (state in ('released', 'submitted', 'acknowledged')) is true and rail = $1
      and state = any(array(select unnest('{released, submitted}'::text[]))) and check_at is not null
      and coalesce(window_date, business_date) = $2 limit 2000);

-- name: statement
with page as (
    select user_id, payment_id, number, direction, outcome, amount_cents from attempts
    where rail = $1 and business_date = $2 and (user_id, payment_id, number) > ($3, $4, $5)
    order by 1, 2, 3 limit $6
)
select last.*, direction, coalesce(outcome, 'pending') as outcome, count(*),
       sum(amount_cents)::bigint as amount_cents
from page, (select user_id, payment_id, number from page order by 1 desc, 2 desc, 3 desc limit 1) last
group by 1, 2, 3, 4, 5;

-- name: sent
select * from attempts
where rail = $1 and business_date = $2 and provider_ref is not null and provider = $7
  and (user_id, payment_id, number) > ($3, $4, $5)
order by user_id, payment_id, number limit $6;

-- name: sent_summary
select count(*), min(claimed_at) - (select clock_offset_us * interval '1 us' from installation)
from attempts where rail = $1 and business_date = $2 and provider_ref is not null and provider = $3;

-- name: lock_planning
select pg_advisory_xact_lock(hashtext('duly.rail'), hashtext($1));
