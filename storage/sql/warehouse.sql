-- name: warehoused
-- Selected by state and never from a cursor, so a row that committed late is still found.
-- One short index scan per shard and priority, however long the backlog.
select p.*, (select daily_limit_cents is not null from users where id = p.user_id) as limited
from (
    select p.*
    from unnest($1::smallint[]) as owned (shard), generate_series(1, 9) as levels (priority),
    lateral (
        select user_id, id, shard, schedule_id, payment_method_id, priority, capture_order,
               release_at, state, version
        from payments
        where state = 'warehoused' and shard = owned.shard and priority = levels.priority::smallint
          and release_at > $2 and release_at <= $3
          and id not in (select unnest($4::uuid[]))
          and user_id not in (select unnest($5::text[]))
        order by release_at, capture_order limit $6
    ) p
    order by case when $7 then release_at end, priority, release_at, capture_order limit $6
) p;

-- name: unfinished
select user_id, id, shard, schedule_id, payment_method_id, priority, capture_order,
       release_at, state, version, false as limited
from payments
where state in ('released', 'submitted', 'acknowledged') and shard = any($1)
  and (check_at is null or check_at <= $2)
  and (state <> 'released' or $3)
  and id not in (select unnest($4::uuid[]))
  and user_id not in (select unnest($5::text[]))
order by check_at nulls first limit $6;

-- name: next_work
-- Of the shards that a living process has or will take. A hold stops all but looking.
with served as (
    select shard from leases
    where exists (select from processes
                  where expires_at > now() and coalesce(pinned_shard, shard) = shard)
), held as (
    select exists (select from holds where lifted_at is null) as held
)
select least(
    (select min(first.release_at)
     from served, generate_series(1, 9) as levels (priority), held,
     lateral (select release_at from payments
              where state = 'warehoused' and shard = served.shard
                and priority = levels.priority::smallint
              order by release_at limit 1) first
     where not held),
    (select min(coalesce(check_at, release_at))
     from payments join served using (shard), held
     where state in ('released', 'submitted', 'acknowledged')
       and not (held and state = 'released')));

-- name: lock_leases
select leases.shard
from leases join unnest($2::smallint[], $3::bigint[]) as mine (shard, epoch) using (shard, epoch)
where owner = $1 and expires_at > clock_timestamp()
  and not exists (select from holds where lifted_at is null)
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
           and state = 'warehoused' and release_at <= $4
         for no key update skip locked) p;

-- name: circumstances
select key.id, u.status as user_status, u.daily_limit_cents,
       m.status as method_status, m.customer, m.token,
       array(select due_date from payments later
             where later.user_id = p.user_id and later.schedule_id = p.schedule_id
               and later.due_date > p.due_date) as later_dates,
       (select count(*) from strays s where s.user_id = p.user_id and s.payment_id = p.id) as strays
from unnest($1::text[], $2::uuid[]) as key (user_id, id),
lateral (select * from payments where user_id = key.user_id and id = key.id limit 1) p
join users u on u.id = p.user_id
left join payment_methods m on m.user_id = p.user_id and m.id = p.payment_method_id;

-- name: spent
select user_id, sum(amount_cents)::bigint as cents
from payments
where user_id = any($1) and business_date = $2
  and state in ('released', 'submitted', 'acknowledged', 'settled')
group by user_id;
