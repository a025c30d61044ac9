-- name: backlog
-- From the indexes of live rows only: this runs behind /metrics.
select shard, expires_at > now() as owned, due.*,
       (select count(*) from payments
        where state in ('released', 'submitted', 'acknowledged') and shard = leases.shard
       ) as in_flight
from leases,
lateral (select count(*) as due, coalesce(sum(amount_cents), 0)::bigint as due_cents,
                -- A payment that waits for its window's file is not late until that is to be made.
                greatest(extract(epoch from $1::timestamptz - min(greatest(release_at, releases_from))),
                         0)::float as waited_seconds
         from queues q cross join
         lateral (select amount_cents, release_at, rail, window_date, window_name from payments
                  where state = 'warehoused' and shard = q.shard and priority = q.priority
                    and rail = q.rail and release_at <= $1 offset 0) p
         left join (select * from rail_sessions where state <> 'rolled' and releases_from is not null) s
             on (s.rail, s.business_date, s.name) = (p.rail, p.window_date, p.window_name)
         where q.shard = leases.shard) due
order by shard;

-- name: vitals
select (select count(*) from payments where state = 'submitted') as unknown,
       coalesce(extract(epoch from $1::timestamptz - least(
           (select created_at from outbox where not fanned_out order by number limit 1),
           (select min(created_at) from deliveries where state = 'pending'))), 0)::float
           as outbox_seconds;

-- name: alert_totals
select kind, count(*), sum(amount_cents)::bigint as amount_cents, min(since) as since,
       (array_agg(subject order by since, subject) filter (where subject is not null))[:5] as examples
from (
-- include: alerts
) alerts group by kind order by kind;

-- name: shards
select shards from installation;

-- name: coming
-- A payment that is out of line is wanted now, and not at the end of its wait.
select p.rail, window_date, window_name,
       date_trunc('minute', case when is_out_of_line(reason) then (select business_now())
                                 else release_at end) as release_at,
       count(*), sum(amount_cents)::bigint as amount_cents,
       coalesce(sum(amount_cents) filter (where direction = 'credit'), 0)::bigint as credit_cents
from queues q,
lateral (select * from payments
         where state = 'warehoused'
           and shard = q.shard and priority = q.priority and rail = q.rail
           and release_at < $1::timestamptz + interval '3 days' * (q.rail <> 'card')::integer
           and (release_at < $1 or is_out_of_line(reason)) and reason is distinct from 'paused'
         offset 0) p
where q.shard = $2
group by 1, 2, 3, 4;

-- name: totals
select case when payroll then 'Payroll' else merchant end as merchant, rail, state,
       case when state <> 'settled' then reason end as reason,
       count(*), sum(amount_cents)::bigint as amount_cents,
       min(value_date) as first_date, max(value_date) as last_date
from payments where state <> 'warehoused' and kind = 'payment'
group by 1, 2, 3, 4 order by 1, 2, 3, 4;

-- name: incidents
select 'holiday' as kind, c.name, c.day, count(*)
from payments p join closures c on c.rail = p.rail and c.day = p.due_date
where p.state = 'settled' group by 2, 3
union all
select 'return', a.reason || case p.state when 'settled' then ', then paid' else '' end,
       min((a.finished_at at time zone 'America/New_York')::date), count(*)
from attempts a join payments p on p.user_id = a.user_id and p.id = a.payment_id
where a.outcome = 'returned' group by 2
order by 3;

-- name: example
select * from payments where state = 'settled' and kind = 'payment'
order by rail = 'card' and attempt_count > 1 desc, payroll, settlement_date, id limit 1;

-- name: sent
select rail, business_date, hard_cutoff, direction, count(*), sum(amount_cents)::bigint as amount_cents
from attempts where rail = $1 and business_date = $2 and (outcome in ('parked', 'failed')) is not true
group by 1, 2, 3, 4;
