-- name: warehoused
-- Selected by state and never from a cursor, so a row that committed late is still found.
select p.*, (select daily_limit_cents is not null from users where id = p.user_id) as limited
from (
    select p.*
    from (select * from queues
          where shard = any($1) and rail = any($8) and rail not in (select rail from rail_holds)
          offset 0) q,
    lateral (
        select user_id, id, shard, schedule_id, payment_method_id, priority, capture_order,
               release_at, state, version, amount_cents, rail, window_date, window_name
        from payments
        where state = 'warehoused'
          and shard = q.shard and priority = q.priority and rail = q.rail
          and release_at > $2 and release_at <= $3
          and id not in (select unnest($4::uuid[]))
          and user_id not in (select unnest($5::text[]))
        order by release_at, capture_order limit $6
    ) p
    order by case when $7 then release_at end, priority, release_at, capture_order limit $6
) p;

-- name: due_in_windows
-- A window's payments can be due for hours before its turn comes. So each window is read by itself,
-- and only if it is open, which a hop through the index from one window to the next finds out.
with recursive windows as (
    select rail, '-infinity'::date as window_date, '' as window_name
    from unnest($6::text[]) as rail where rail not in (select rail from rail_holds)
    union all
    select next.* from windows w,
    lateral (select rail, window_date, window_name from payments
             where state = 'warehoused' and rail = w.rail and window_date is not null
               and (window_date, window_name) > (w.window_date, w.window_name)
               and window_date <= (select max(business_date) from rail_days where rail = w.rail)
             order by rail, window_date, window_name limit 1) next
), waiting as not materialized (
    select user_id, id, shard, schedule_id, payment_method_id, priority, capture_order,
           release_at, state, version, amount_cents, rail, window_date, window_name
    from payments
    where state = 'warehoused' and release_at <= $2
      and id not in (select unnest($3::uuid[]))
      and user_id not in (select unnest($4::text[]))
), ours as materialized (
    select distinct shard, priority from queues where shard = any($1)
)
select p.*, (select daily_limit_cents is not null from users where id = p.user_id) as limited
from (
    select p.*
    from (select * from windows
          where window_name <> '' and window_is_open(rail, window_date, window_name, $2) offset 0) w,
         ours q,
    lateral (select * from waiting
             where rail = w.rail and window_date = w.window_date and window_name = w.window_name
               and shard = q.shard and priority = q.priority
             order by release_at, capture_order limit $5) p
    union all
    select p.* from (select rail from windows where window_name = '') w, ours q,
    lateral (select * from waiting
             where window_date is null and rail in ('ach', 'wire') and rail = w.rail
               and shard = q.shard and priority = q.priority
             order by release_at, capture_order limit $5) p
    order by priority, release_at, capture_order limit $5
) p;

-- name: unfinished
-- Each shard's two runs of the index are read apart, so that what is not due is never touched.
with unattended as not materialized (
    select user_id, id, shard, schedule_id, payment_method_id, priority, capture_order, release_at,
           state, version, amount_cents, rail, window_date, window_name, check_at
    from payments
    where state in ('released', 'submitted', 'acknowledged')
      and (state <> 'released' or ($3 and rail <> all(array(select rail from rail_holds))))
      and id not in (select unnest($4::uuid[]))
      and user_id not in (select unnest($5::text[]))
)
select p.*, false as limited
from unnest($1::smallint[]) as mine (shard),
lateral ((select * from unattended where shard = mine.shard and check_at is null limit $6)
         union all
         (select * from unattended where shard = mine.shard and check_at <= $2
          order by check_at limit $6)) p
order by check_at nulls first limit $6;

-- name: high_value
select p.*, (select daily_limit_cents is not null from users where id = p.user_id) as limited
from payments p
where state = 'warehoused' and rail = $1 and window_date = $2 and window_name = $3
  and amount_cents >= $4 and shard = any($5) and release_at <= $6
  and id not in (select unnest($7::uuid[]))
  and user_id not in (select unnest($8::text[]))
  and window_is_open($1, $2, $3, $6) and not exists (select from rail_holds where rail = $1)
order by priority, capture_order limit $9;

-- name: dated_before
select * from payments
where state = 'warehoused' and rail = $1 and window_date <= $2 and calendar_version < $3
  and (window_date, window_name, amount_cents, id) > ($4, $5, $6, $7)
order by window_date, window_name, amount_cents, id limit $8;

-- name: pending_work
-- It covers the shards that a running process has or will take. A restore hold or a rail hold stops
-- everything but the checks on what has been sent.
with served as (
    select shard from leases
    where exists (select from processes
                  where expires_at > now() and coalesce(pinned_shard, shard) = shard)
), clock as materialized (
    select business_now() as now, exists (select from restore_holds where lifted_at is null) as held
)
select now,
    least(
        now + interval '1 year',
        (select min(first.release_at)
         from served join queues q using (shard),
         lateral (select release_at from payments
                  where state = 'warehoused'
                    and shard = q.shard and priority = q.priority and rail = q.rail
                    and rail <> all(array(select rail from rail_holds))
                    and (release_at > clock.now
                         or window_is_open(rail, window_date, window_name, clock.now))
                  order by release_at limit 1) first
         where not held),
        (select min(coalesce(check_at, release_at))
         from payments join served using (shard)
         where state in ('released', 'submitted', 'acknowledged')
           and not (state = 'released' and (held or rail in (select rail from rail_holds))))) as next_payment_at,
    array(select name from jobs where next_step_at <= clock.now) as jobs_due,
    array(select name from jobs
          where exists (select from payments
                        where state = 'warehoused' and rail = name and window_date is not null
                          and window_date <= clock.now::date + 4 and release_at <= clock.now)
    ) as rails_awaited
from clock;

-- name: lock_leases
select leases.shard
from leases join unnest($2::smallint[], $3::bigint[]) as mine (shard, epoch) using (shard, epoch)
where owner = $1 and expires_at > clock_timestamp()
  and not exists (select from restore_holds where lifted_at is null)
for key share of leases;

-- name: lock_schedules
select s.*
from unnest($1::text[], $2::uuid[]) as key (user_id, id),
lateral (select * from schedules where user_id = key.user_id and id = key.id
         for no key update skip locked) s;

-- name: lock_payments
select p.*
from unnest($1::text[], $2::uuid[], $3::integer[]) as key (user_id, id, version),
lateral (select * from payments
         where user_id = key.user_id and id = key.id and version = key.version
           and (state = 'warehoused' and release_at <= $4) is true
         for no key update skip locked) p;

-- name: standings
-- Most users have one method, so the planner would read all of an employer's for each wage.
select key.id, u.status as user_status, u.daily_limit_cents, u.sealed_profile, u.exposure_limit_cents,
       case when u.approval_over_cents is null or p.kind <> 'payment' then false
            else awaits_approval(p.user_id, p.batch_id, p.id, p.amount_cents) end as awaits_approval,
       p.attempt_count > 0 and exists (
           select from (select payment_method_id from attempts
                        where user_id = p.user_id and payment_id = p.id and outcome = 'returned' offset 0) a,
           lateral (select id, last4 from payment_methods
                    where user_id = p.user_id and id = a.payment_method_id limit 1) was,
           lateral (select id, last4 from payment_methods
                    where user_id = p.user_id and id = p.payment_method_id limit 1) m
           where was.id = m.id or was.last4 = m.last4) as returned_before,
       array(select due_date from payments later
             where p.schedule_id is not null and p.cause is null and later.user_id = p.user_id
               and later.schedule_id = p.schedule_id and later.due_date > p.due_date
             order by due_date) as later_dates,
       (select count(*) from strays s where s.user_id = p.user_id and s.payment_id = p.id) as strays,
       exists (select from strays s
               where s.user_id = p.user_id and s.payment_id = p.id and s.outcome = 'unmatched'
                 and s.resolved_at is null) as paid_elsewhere
from unnest($1::text[], $2::uuid[]) as key (user_id, id),
lateral (select * from payments where user_id = key.user_id and id = key.id limit 1) p
join users u on u.id = p.user_id;

-- name: spent
select user_id, sum(amount_cents)::bigint as cents
from payments
where user_id = any($1) and released_on = $2 and kind = 'payment'
  and state in ('released', 'submitted', 'acknowledged', 'settled')
group by user_id;

-- name: payrolls
-- Credits that are to go together. One that is being retried goes by itself.
select user_id, coalesce(batch_id::text, funding ->> 'group', '') as name,
       (timing ->> 'target')::date as day,
       coalesce(sum(amount_cents) filter (where attempt_count = 0 and (
           (state = 'warehoused' and reason is distinct from 'paused')
           or (state = 'parked' and reason = 'over_daily_limit'))), 0)::bigint as waiting_cents,
       bool_or(released_on = $2 and attempt_count = 1) is true as has_begun,
       bool_or(state = 'warehoused' and reason = 'daily_limit'
               and (release_at at time zone 'America/New_York')::date > $2) is true as is_postponed
from payments
where user_id = any($1) and value_date between $2::date - 7 and $2::date + 14 and kind = 'payment'
  and direction = 'credit' and (payroll or batch_id is not null or funding ->> 'group' is not null)
group by 1, 2, 3;

-- name: set_aside_unread
update payments
set state = case state when 'warehoused' then 'parked' else state end,
    reason = case state when 'warehoused' then 'error' else reason end,
    check_at = case when state <> 'warehoused' then $4::timestamptz end
where user_id = $1 and id = $2 and version = $3
returning state = 'parked';
