-- All that is wrong now, for the alert monitor and the audit to include. It reads counts, and
-- reads payments only where those show that some are at fault.
with clock as materialized (select business_now() as now)
select 'releases_held' as kind, null as user_id, evidence as subject, 0::bigint as amount_cents,
       placed_at as since, 'The restore guard holds all releases' as detail
from restore_holds where lifted_at is null
union all
select case when not is_providers then 'rail_held' when h.rail = 'book' then 'core_down'
            else 'account_trouble' end, null,
       case when is_providers then format('%s: %s', h.rail, min(reason)) else h.rail end,
       (select coalesce(sum(amount_cents), 0)::bigint from payment_counts
        where state = 'warehoused' and rail = h.rail and release_at <= (select now from clock)),
       min(placed_at), string_agg(reason, '; ' order by placed_at)
from (select *, placed_by like 'provider:%' as is_providers from rail_holds) h
group by h.rail, is_providers
union all
select 'short_balance', null,
       format('%s has %s: %s', provider,
              coalesce(to_char(available_cents / 100.0, 'FM"$"999,999,999,990.00'), 'too little'), refusal),
       waiting.cents, since, format('Credits that are waiting: %s', waiting.count)
from short_balances,
lateral (select sum(count) as count, sum(amount_cents)::bigint as cents from payment_counts
         where state = 'warehoused' and reason = 'short_balance') waiting
where waiting.count > 0
union all
select 'cutoff_near', null, concat_ws(' ', s.rail, s.business_date, s.name), p.cents, p.since,
       format('Payments that have not gone: %s', p.count)
from (select * from rail_sessions
      where state <> 'rolled'
        and hard_cutoff - (select now from clock) between interval '0' and interval '2 hours'
        -- Payments wait for a file all day. That merits an alert only if something is in the file's way.
        and (releases_from is null or state = 'pending'
             or (select now from clock) > soft_cutoff + (hard_cutoff - soft_cutoff) / 2
             or exists (select from restore_holds where lifted_at is null)
             or exists (select from rail_holds h where h.rail = rail_sessions.rail)
             or exists (select from leases where expires_at < now()))
      offset 0) s,
lateral (select sum(count) as count, sum(amount_cents)::bigint as cents, min(release_at) as since
         from payment_counts
         where state in ('warehoused', 'released') and rail = s.rail
           and coalesce(window_date, business_date) = s.business_date and window_name = s.name
           and release_at < (select now from clock) - interval '1 hour') p
where p.count > 0
union all
select 'outcome_unknown', p.user_id, p.id::text, p.amount_cents, a.claimed_at,
       format('Still %s', p.state)
from (-- Only the bank's answer puts the next look further off than `Settler.postpone` does.
      select user_id, id, rail, state, amount_cents, attempt_count, value_date, window_date
      from leases, lateral (
          select * from payments
          where state in ('released', 'submitted', 'acknowledged') and shard = leases.shard
            and check_at is null
          union all
          select * from payments
          where state in ('released', 'submitted', 'acknowledged') and shard = leases.shard
            and check_at <= (select now from clock) + interval '10 minutes' offset 0) unanswered
      union
      select user_id, id, p.rail, p.state, amount_cents, attempt_count, value_date, window_date
      from (select distinct c.rail, c.state, coalesce(c.window_date, c.business_date) as day
            from payment_counts c
            left join rail_sessions s on (s.rail, s.business_date, s.name) = (c.rail, c.window_date, c.window_name)
            where c.state in ('released', 'submitted', 'acknowledged') and (select now from clock) > case
                when c.rail = 'ach' and c.state = 'acknowledged' then (value_date + 2)::timestamp at time zone 'UTC'
                else coalesce(s.releases_from, s.opens_at, '-infinity') + interval '24 hours' end) late,
      lateral (select * from payments
               where (state in ('released', 'submitted', 'acknowledged')) is true and rail = late.rail
                 and state = late.state and coalesce(window_date, business_date) = late.day offset 0) p
     ) p,
lateral (select * from attempts
         where user_id = p.user_id and payment_id = p.id and number = p.attempt_count limit 1) a
where (select now from clock) > case
    when p.rail = 'ach' and p.state = 'acknowledged' then (p.value_date + 2)::timestamp at time zone 'UTC'
    when p.state = 'acknowledged' then a.claimed_at + interval '24 hours'
    -- The bank has it, so its window's own alert comes first.
    when p.window_date is not null and a.provider_ref is not null
        then a.claimed_at + interval '24 hours'
    else a.claimed_at + interval '15 minutes' end
union all
select 'outcome_unknown', user_id, instruction_id::text, amount_cents, at,
       format('The core has not answered its step %s', step)
from core_transfers where state = 'pending' and at < (select now from clock) - interval '15 minutes'
union all
select 'overdue', p.user_id, p.id::text, p.amount_cents, p.release_at,
       format('Still warehoused, though its value date was %s', p.value_date)
from (select shard, rail, max(release_at) + interval '1 minute' as before from payment_counts
      where state = 'warehoused' and release_at < (select now from clock) - interval '1 hour'
        and value_date < ((select now from clock) at time zone 'America/New_York')::date
      group by 1, 2) late
join queues q using (shard, rail),
lateral (select * from payments
         where state = 'warehoused' and shard = q.shard and priority = q.priority and rail = q.rail
           and release_at < least(late.before, (select now from clock) - interval '1 hour') offset 0) p
where p.value_date < ((select now from clock) at time zone 'America/New_York')::date
union all
-- Whatever the cause. A backlog that is being worked through, and a hold, are not this.
select 'stalled', null, due.rail, due.cents, due.since, format('Payments that are due: %s', due.count)
from (select rail, sum(count) as count, sum(amount_cents)::bigint as cents, min(release_at) as since
      from payment_counts p
      where state = 'warehoused' and release_at < (select now from clock) - interval '10 minutes'
        and not exists (select from rail_holds where rail = p.rail)
        and not exists (select from restore_holds where lifted_at is null)
        and (p.window_date is null or (p.rail, p.window_date, p.window_name) in (
            select rail, business_date, name from rail_sessions
            where state = 'open' and not stopped
              and greatest(opens_at, releases_from) < (select now from clock) - interval '10 minutes'))
      group by 1) due
where not exists (select from attempts
                  where rail = due.rail and business_date >= (select now from clock)::date - 1
                    and claimed_at > (select now from clock) - interval '10 minutes')
union all
select 'kickoff_late', null, d.rail || ' ' || d.business_date,
       (select coalesce(sum(amount_cents), 0)::bigint from payment_counts p
        where p.state = 'warehoused' and p.rail = d.rail and p.window_date = d.business_date),
       d.kickoff_at, format('Its next step is %s', d.next_step)
from rail_days d, installation
where d.next_step is not null and d.opened_at is null
  and greatest(d.kickoff_at, installation.started_at) < (select now from clock) - interval '10 min'
union all
select 'kickoff_late', null, name, 0, started_at, 'It has never run'
from jobs, installation
where name in ('card', 'ach', 'wire', 'instant')
  and not exists (select from rail_days where rail = jobs.name)
  and started_at < (select now from clock) - interval '10 minutes'
union all
select 'end_of_day_late', null, rail || ' ' || business_date, 0, ends_at,
       format('Its next step is %s', next_step)
from rail_days
where next_step is not null and closed_at is null
  and ends_at < (select now from clock) - interval '2 hours'
union all
select 'acknowledgement_late', null, concat_ws(' ', s.rail, s.business_date, s.name),
       sum(p.amount_cents)::bigint, s.hard_cutoff,
       format('Payments that are not acknowledged: %s', sum(count))
from rail_sessions s
join payment_counts p on p.rail = s.rail and coalesce(p.window_date, p.business_date) = s.business_date
                     and p.window_name = s.name
where s.state <> 'rolled' and s.hard_cutoff < (select now from clock) - interval '30 minutes'
  and p.state = 'submitted'
  -- The bank is not late with a file that it has not been sent.
  and (s.releases_from is null or exists (
      select from ach_files
      where applied_status is null and state not in ('ready', 'publishing')
        and window_date = s.business_date and window_name = s.name))
group by s.rail, s.business_date, s.name
union all
select 'bank_events_unread', null, null, 0, read.at, 'Returns and corrections are not being read'
from (select coalesce((select at from watermarks where name = 'bank_events_read'), started_at) as at
      from installation) read
where greatest(read.at, (select coalesce(min(created_at), 'infinity') from payment_methods
                         where type = 'bank_account'))
      < (select now from clock) - interval '30 minutes'
union all
select case state when 'in_doubt' then 'file_in_doubt' else 'file_unsent' end, null, name,
       (totals ->> 'debit_cents')::bigint + (totals ->> 'credit_cents')::bigint, changed_at,
       format('It is %s', state)
from ach_files
where applied_status is null and (state = 'in_doubt' or (state in ('ready', 'publishing')
                        and changed_at < (select now from clock) - interval '5 minutes'))
union all
select 'stray_charge', user_id, payment_id::text, amount_cents, found_at,
       format('The provider has %s, which matches no open payment', provider_ref)
from strays where outcome = 'unmatched' and resolved_at is null
union all
select 'break', user_id, id::text, amount_cents, found_at, detail
from breaks where resolved_at is null
union all
select 'dispute', user_id,
       format('%s: evidence is due %s', id,
              to_char(evidence_due_at at time zone 'America/New_York', 'YYYY-MM-DD HH24:MI "ET"')),
       amount_cents, opened_at, format('It disputes payment %s as %s', payment_id, reason)
from disputes where stage <> 'closed' and needs_response and evidence_due_at is not null
union all
select 'card_events_unread', null, null, 0, read.at, 'Disputes and failed refunds are not being read'
from (select coalesce((select at from watermarks where name = 'card_events_read'), started_at) as at
      from installation) read
where read.at < (select now from clock) - interval '2 hours'
  -- A cardholder has about four months in which to dispute a payment.
  and exists (select from attempts
              where rail = 'card' and business_date > (select now from clock)::date - 120
                and claimed_at < (select now from clock) - interval '2 hours')
union all
select 'overrides_frequent', null, id::text, 0, approved_at, reason
from (select *, count(*) over () as recent from overrides
      where approved_at > (select now from clock) - interval '30 days') approved
where recent >= 3
union all
select 'notices_late', user_id, id::text, 0, created_at, 'It has not been given to any channel'
from outbox where not fanned_out and created_at < (select now from clock) - interval '1 hour'
union all
select 'notices_late', user_id, id::text, 0, created_at, concat_ws(': ', channel, error)
from deliveries where state = 'pending' and created_at < (select now from clock) - interval '1 hour'
union all
select 'exposure_limit', user_id, user_id, sum(amount_cents)::bigint, min(release_at) - interval '3 days',
       format('Payments that are waiting: %s', count(*))
from payments
where state = 'warehoused' and reason in ('awaiting_approval', 'over_exposure_limit')
  and reason = 'over_exposure_limit'
group by user_id
union all
select 'bad_rows', user_id, id, 0, first_seen_at, 'It was passed over, and the log says why'
from bad_rows
where last_seen_at > (select now from clock) - interval '1 day'
   or id in (select id::text from payments where state = 'parked' and reason = 'error')
union all
select 'dead_letters', user_id, id::text, 0, finished_at, concat_ws(': ', channel, error)
from deliveries where state = 'dead'
union all
select 'bill_missing', user_id, id::text, 0, null, watches
from schedules where status = 'active' and bill_missing
union all
select 'bill_shortfall', user_id, id::text, shortfall_cents, null, watches
from schedules where status = 'active' and shortfall_cents > 0
union all
select 'deposit_loop', user_id, id::text, 0, null, watches
from schedules where status = 'active' and in_a_loop
union all
select 'first_leg_closed', user_id, schedule_id::text, 0, null, 'It follows a closed schedule'
from followers_of_closed
union all
select 'parked', user_id, id::text, amount_cents, release_at, reason
from payments where state = 'parked'
