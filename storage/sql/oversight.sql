-- name: backlog
-- From the indexes of live rows only: this runs behind /metrics.
select shard,
       (select count(*) from generate_series(1, 9) as levels (priority),
        lateral (select from payments
                 where state = 'warehoused' and shard = leases.shard
                   and priority = levels.priority::smallint and release_at <= $1) due) as due,
       (select count(*) from payments
        where state in ('released', 'submitted', 'acknowledged') and shard = leases.shard
       ) as in_flight
from leases order by shard;

-- name: troubles
select 'releases_held' as kind, count(*), 0::bigint as amount_cents, min(placed_at) as since
from holds where lifted_at is null
union all
select 'outcome_unknown', count(*), coalesce(sum(amount_cents), 0)::bigint, min(claimed_at)
from unknown_payments
union all
select 'overdue', count(*), coalesce(sum(amount_cents), 0)::bigint, min(release_at)
from overdue_payments
union all
select 'stray_charge', count(*), coalesce(sum(amount_cents), 0)::bigint, min(found_at)
from strays where outcome = 'unmatched' and resolved_at is null
union all
select 'parked', count(*), coalesce(sum(amount_cents), 0)::bigint, min(release_at)
from payments where state = 'parked';

-- name: totals
select merchant, state, case when state <> 'settled' then reason end as reason,
       date_trunc('month', value_date::timestamp)::date as month,
       count(*), sum(amount_cents)::bigint as amount_cents
from payments where state <> 'warehoused'
group by 1, 2, 3, 4 order by 1, 2, 3, 4;
