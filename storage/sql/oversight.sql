-- name: backlog
-- From the indexes of live rows only: this runs behind /metrics.
select shard,
       (select count(*) from queues q,
        lateral (select from payments
                 where state = 'warehoused'
           and shard = q.shard and priority = q.priority and (rail = 'card') = q.by_card and release_at <= $1 offset 0) due
        where q.shard = leases.shard) as due,
       (select count(*) from payments
        where state in ('released', 'submitted', 'acknowledged') and shard = leases.shard
       ) as in_flight
from leases order by shard;

-- name: troubles
select kind, count(*), sum(amount_cents)::bigint as amount_cents, min(since) as since,
       (array_agg(subject order by since, subject) filter (where subject is not null))[:5] as examples
from alerts group by kind order by kind;

-- name: coming
select rail, window_date, window_name, date_trunc('minute', release_at) as release_at,
       count(*), sum(amount_cents)::bigint as amount_cents
from queues q,
lateral (select * from payments
         where state = 'warehoused'
           and shard = q.shard and priority = q.priority and (rail = 'card') = q.by_card
           and release_at < $1 and reason is distinct from 'paused' offset 0) p
group by 1, 2, 3, 4;

-- name: totals
select case when payroll then 'Payroll' else merchant end as merchant, rail, state,
       case when state <> 'settled' then reason end as reason,
       count(*), sum(amount_cents)::bigint as amount_cents,
       min(value_date) as first_date, max(value_date) as last_date
from payments where state <> 'warehoused'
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
select * from payments where state = 'settled'
order by rail = 'card' and attempt_count > 1 desc, payroll, settlement_date, id limit 1;
