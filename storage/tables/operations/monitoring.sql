-- name: backlog
select shard, expires_at > now() as owned, coalesce(due, 0)::bigint as due,
       coalesce(due_cents, 0)::bigint as due_cents, coalesce(in_flight, 0)::bigint as in_flight,
       greatest(extract(epoch from $1::timestamptz - due_since), 0)::float as waited_seconds
from leases
left join (select shard, sum(count) as in_flight from payment_counts
           where state in ('released', 'submitted', 'acknowledged') group by 1) sent using (shard)
left join (select shard, sum(count) as due, sum(amount_cents) as due_cents,
                  -- A payment that waits for its window's file is not late until that is to be made.
                  min(greatest(release_at, releases_from)) as due_since
           from payment_counts p
           left join (select * from rail_sessions where state <> 'rolled' and releases_from is not null) s
               on (s.rail, s.business_date, s.name) = (p.rail, p.window_date, p.window_name)
           where p.state = 'warehoused' and release_at <= $1 group by 1) waiting using (shard)
order by shard;

-- name: vitals
select (select coalesce(sum(count), 0)::bigint from payment_counts where state = 'submitted') as unknown,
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

-- name: coming
-- A payment that is out of line is wanted now, and not at the end of its wait.
select rail, window_date, window_name,
       date_trunc('minute', case when is_out_of_line(reason) then (select business_now())
                                 else release_at end) as release_at,
       sum(count)::bigint as count, sum(amount_cents)::bigint as amount_cents,
       coalesce(sum(amount_cents) filter (where direction = 'credit'), 0)::bigint as credit_cents
from payment_counts
where state = 'warehoused' and release_at < $1::timestamptz + interval '3 days'
  and (release_at < $1 or is_out_of_line(reason)) and reason is distinct from 'paused'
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
select window_name, direction, sum(count)::bigint as count, sum(amount_cents)::bigint as amount_cents
from payment_counts
where state in ('released', 'submitted', 'acknowledged', 'settled', 'returned')
  and rail = $1 and coalesce(window_date, business_date) = $2
group by 1, 2;

-- name: fold_counts
select fold_payment_counts();

-- name: store_bad_rows
insert into bad_rows (user_id, id, first_seen_at, last_seen_at)
select user_id, id, now, now from unnest($1::text[], $2::text[]) as seen (user_id, id), business_now() as now
on conflict (user_id, id) do update set last_seen_at = excluded.last_seen_at;
