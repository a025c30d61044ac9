-- The audit's findings about what people meant. They are part of `findings`, whose `audited`
-- payments and date ($3) they use. The history tables say who did what, and when.
with rules as materialized (
    select coalesce((select at from watermarks where name = 'intent_audited_from'), '-infinity') as since,
           -- A stop is stamped before it commits, so a claim this soon after may not have seen it.
           interval '1 minute' as race,
           -- A date is judged in the time zone that is kindest to it, since a schedule's can change.
           interval '-12 hours' as farthest_west, interval '14 hours' as farthest_east,
           '^(user:|service:|operator:|command:|import$)' as person
), sent as (
    -- A card payment is decided at its claim, and a bank's when it is submitted. The facts were read
    -- between `decided_at` and `recorded_at`. What was adopted was decided in a database that is lost.
    select p.user_id, p.id, p.schedule_id, a.payment_method_id, a.rail, a.direction, decided_at, p.cause,
           p.kind,
           greatest(p.due_date, (p.timing ->> 'target')::date) as due_date,
           h.at as recorded_at, h.number as history_number, h.value_date
    from rules, audited p
    join attempts a on a.user_id = p.user_id and a.payment_id = p.id,
    lateral (select case a.rail when 'card' then a.claimed_at else a.submitted_at end) d (decided_at),
    lateral (select * from payment_history
             where user_id = p.user_id and payment_id = p.id and at >= decided_at
               and to_state in ('released', 'submitted')
             order by number limit 1) h
    where a.submitted_at is not null and decided_at > rules.since and a.epoch is not null
      and not exists (select from strays where user_id = a.user_id and provider_ref = a.provider_ref)
)
select 'sent_after_stop', s.user_id, s.id::text,
       format('It was sent at %s, though %s at %s', decided_at, stop.what, stop.since)
from rules, sent s,
lateral (
    select 'it was cancelled', at from payment_history
    where user_id = s.user_id and payment_id = s.id and number < s.history_number
      and to_state = 'cancelled' and coalesce(reason not in ('nothing_owed', 'bill_corrected'), true)
      -- These named a period or a schedule, which the payment can leave. Both are judged below.
      and (s.cause like 'bill:%' and reason = 'skipped'
           or s.cause like 'leg:%' and reason = 'schedule_closed') is not true
      -- A person may ask again for an entry's one reversal, or put back a schedule's end. After a
      -- restore, the guard does that in their place, or parks the payment for one to release.
      and not exists (
          select from payment_history again
          where user_id = s.user_id and payment_id = s.id
            and again.number > payment_history.number and again.number <= s.history_number
            and case when payment_history.reason = 'schedule_ended'
                     then actor ~ person and from_state in ('cancelled', 'parked') or reason = 'adopted'
                     else actor ~ person and from_state = 'cancelled' and s.kind = 'reversal' end)
    union all
    select * from (
        select 'it was dismissed', since
        from recorded_value(s.user_id, 'payments', s.id::text, 'dismissed', recorded_at)
        where value = 'true'
        union all
        select 'its schedule was closed', since
        from recorded_value(s.user_id, 'schedules', s.schedule_id::text, 'status', recorded_at)
        where value = '"closed"'
        union all
        select 'its schedule was paused', greatest(pause.since, until.since)
        from recorded_value(s.user_id, 'schedules', s.schedule_id::text, 'paused', recorded_at) pause
        left join recorded_value(s.user_id, 'schedules', s.schedule_id::text, 'paused_until',
                                 recorded_at) until on true
        where pause.value = 'true'
          and greatest(s.due_date, ((recorded_at + farthest_east) at time zone 'UTC')::date)
              < coalesce((until.value #>> '{}')::date, 'infinity')
        union all
        select 'its user was ' || (value #>> '{}'), since
        from recorded_value(s.user_id, 'users', s.user_id, 'status', recorded_at)
        where value <> '"active"' and (s.kind = 'payment' or value = '"frozen"')
        union all
        select 'its method was ' || (value #>> '{}'), since
        from recorded_value(s.user_id, 'payment_methods', s.payment_method_id::text, 'status',
                            recorded_at)
        where value <> '"active"' and s.kind = 'payment'
        union all
        select 'its mandate was ended', since
        from recorded_value(s.user_id, 'payment_methods', s.payment_method_id::text, 'mandate',
                            recorded_at)
        where s.rail <> 'card' and s.direction = 'debit' and s.kind = 'payment'
          and (value = 'null' or (value ->> 'expires')::date < s.value_date)
        union all
        select 'its rail was held', placed_at from rail_holds where rail = s.rail
        union all
        select 'its rail was held', placed_at from lifted_rail_holds
        where rail = s.rail and lifted_at > recorded_at
        union all
        select 'releases were held after a restore', placed_at from restore_holds
        where coalesce(lifted_at > recorded_at, true)
    ) in_force (what, since)
    where in_force.since < decided_at - race
    limit 1
) stop (what, since)

union all
select 'dropped_in_silence', p.user_id, p.id::text,
       format('It was cancelled (%s) by %s. No person named it or its period, and no notice says so',
              h.reason, h.actor)
from rules, audited p,
lateral (select * from payment_history
         where user_id = p.user_id and payment_id = p.id and to_state = 'cancelled'
         order by number desc limit 1) h,
lateral (select (p.timing ->> 'target')::date as due_date) asked
where p.state = 'cancelled' and h.at > rules.since
  and not (h.actor ~ person and coalesce(h.reason not in ('nothing_owed', 'bill_corrected'), true))
  and not exists (select from outbox
                  where user_id = p.user_id and payment_id = p.id
                    and kind in ('not_paid', 'bill_corrected', 'not_reversed'))
  and not exists (
      select from recorded_value(p.user_id, 'schedules', p.schedule_id::text, 'status', h.at)
      where value = '"closed"')
  and not exists (
      select from recorded_value(p.user_id, 'schedules', p.schedule_id::text, 'paused', h.at) pause
      left join recorded_value(p.user_id, 'schedules', p.schedule_id::text, 'paused_until', h.at) until
          on true
      where pause.value = 'true' and h.reason = 'skipped'
        -- It fell due after the pause began and before its end. A trigger's falls due when it fires.
        and (((pause.since + farthest_west) at time zone 'UTC')::date <= asked.due_date
             or pause.since <= p.captured_at)
        and (p.cause is not null
             or asked.due_date <= ((h.at + farthest_east) at time zone 'UTC')::date
                and asked.due_date < coalesce((until.value #>> '{}')::date, 'infinity')))

union all
select 'payment_lost', born.user_id, born.payment_id::text,
       format('Its history ends as %s, but the payment is gone', last.to_state)
from (select distinct user_id, payment_id from payment_history h
      where from_state is null and value_date >= $3
        and not exists (select from payments where user_id = h.user_id and id = h.payment_id)) born,
lateral (select to_state from payment_history
         where user_id = born.user_id and payment_id = born.payment_id
         order by number desc limit 1) last
where last.to_state <> 'warehoused'

union all
select 'trigger_unaccounted', e.user_id, e.id,
       format('This %s event fired a schedule, and has no payment for it', e.type)
from events e
where received_at >= $3
  and (cardinality(payment_ids) < cardinality(fired_schedule_ids)
       or exists (select from unnest(payment_ids) as made (id)
                  where not exists (select from payments where user_id = e.user_id and id = made.id)))

union all
select 'trigger_unaccounted', p.user_id, p.id::text,
       format('It settled, and schedule %s made no second leg', s.id)
from rules, schedules s
join audited p on p.user_id = s.user_id and s.watches = 'settled:' || coalesce(p.schedule_id, p.id),
lateral (select min(posted_at) as at from postings
         where user_id = p.user_id and payment_id = p.id and kind = 'settlement') settled,
recorded_value(s.user_id, 'schedules', s.id::text, 'status', settled.at + race) status,
recorded_value(s.user_id, 'schedules', s.id::text, 'series', settled.at - race) series
where s.watches like 'settled:%' and settled.at > rules.since and status.value <> '"closed"'
  and (series.value ->> 'start')::date <= ((settled.at + farthest_west) at time zone 'UTC')::date
  and not exists (select from payments leg where leg.user_id = p.user_id and leg.first_leg_id = p.id)
  -- A leg that was adopted after a restore does not know its first.
  and not exists (select from strays where user_id = p.user_id and found_at >= p.captured_at)
