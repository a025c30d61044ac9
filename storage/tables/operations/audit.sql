-- name: create_tables
create temporary table provider_charges (
    provider_ref text primary key,
    user_id text not null,
    payment_id uuid not null,
    amount_cents bigint not null,
    succeeded boolean not null,
    taken_back_cents bigint not null
) on commit drop;
create temporary table schedule_findings (kind text, user_id text, subject text, detail text)
    on commit drop;

-- name: add_charges
insert into provider_charges (provider_ref, user_id, payment_id, amount_cents, succeeded, taken_back_cents)
select provider_ref, user_id, payment_id, amount_cents, succeeded, taken_back_cents
from jsonb_populate_recordset(null::provider_charges, $1)
on conflict do nothing;

-- name: add_taken_back
update provider_charges set taken_back_cents = taken_back_cents + $2 where provider_ref = $1;

-- name: add_findings
insert into schedule_findings (kind, user_id, subject, detail)
select kind, user_id, subject, detail from jsonb_populate_recordset(null::schedule_findings, $1);

-- name: dated_schedules
-- A scheduled payment's id is its schedule's, with its due date in the last three bytes.
select user_id, id, next_due, sealed_import_digest is not null as imported,
       (select coalesce(jsonb_agg(jsonb_build_object('at', at, 'series', changed -> 'series')
                                  order by number), '[]')
        from changes
        where user_id = s.user_id and subject = 'schedules' and subject_id = s.id::text
          and changed ? 'series') as versions,
       array(select due_date from payments
             where user_id = s.user_id and schedule_id = s.id and due_date >= $3) as due_dates,
       (select payment_id from payment_history
        where user_id = s.user_id and at >= s.captured_at
          and payment_id between s.id and (left(s.id::text, 30) || 'ffffff')::uuid
        order by payment_id limit 1) as first_planned_id
from schedules s
where (user_id, id) > ($1, $2) and trigger is null and next_due > $3
order by user_id, id limit $4;

-- name: begins_at
-- A provider keeps either real time or a sandbox's. An adopted attempt is claimed after it was made.
select greatest(least(created_at, started_at),
                least(first, first - clock_offset_us * interval '1 microsecond'))
from installation,
     least($1::date::timestamptz,
           (select least(min(claimed_at), min(a.business_date - 1)) from payments p
            join attempts a on a.user_id = p.user_id and a.payment_id = p.id
            where p.value_date >= $1)) as first;

-- name: drop_earlier
delete from provider_charges c using payments p, attempts a
where p.user_id = c.user_id and p.id = c.payment_id and p.value_date < $1
  and a.user_id = c.user_id and a.payment_id = c.payment_id and a.provider_ref = c.provider_ref;

-- name: sums
with audited as not materialized (select * from payments where value_date >= $1),
books as (
    select coalesce(sum(cents) filter (where not is_taken_back), 0)::bigint as posted_cents,
           -coalesce(sum(cents) filter (where is_taken_back), 0)::bigint as taken_back_cents
    from audited p join postings b on b.user_id = p.user_id and b.payment_id = p.id,
    lateral (select case when b.kind in ('return', 'dispute') then -1 else 1 end * b.amount_cents,
                    b.part <> '' and p.state = 'settled' and b.attempt = p.attempt_count
            ) each (cents, is_taken_back)
)
select (select count(*) from audited) as payments,
       count(*) as settled,
       coalesce(sum(amount_cents), 0)::bigint as settled_cents,
       (select count(*) from provider_charges where succeeded) as provider_charges,
       (select coalesce(sum(amount_cents), 0)::bigint from provider_charges where succeeded)
           as provider_cents,
       (select posted_cents from books),
       coalesce(sum(amount_cents) filter (where kind <> 'payment'), 0)::bigint as going_back_cents,
       (select taken_back_cents from books),
       (select coalesce(sum(taken_back_cents), 0)::bigint from provider_charges)
           as provider_taken_back_cents
from audited where state = 'settled';

-- name: findings
-- $1 is when the audit began. Payments go on meanwhile, so what finished later is not judged.
with audited as not materialized (
    select * from payments where value_date >= $3
), charged as (
    select c.*, p.state, p.amount_cents as our_cents, a.number is not null as recorded,
           a.outcome, a.number
    from provider_charges c
    left join payments p on p.user_id = c.user_id and p.id = c.payment_id
    left join attempts a
        on a.user_id = c.user_id and a.payment_id = c.payment_id
       -- A provider can have a transfer or a refund before its id is here.
       and coalesce(a.provider_ref = c.provider_ref,
                    (a.rail, a.direction) <> ('card', 'debit') and a.outcome is null)
    where not exists (select from strays s
                      where s.user_id = c.user_id and s.provider_ref = c.provider_ref
                        and s.resolved_at is not null)
), findings (kind, user_id, subject, detail) as (
    select 'paid_twice', user_id, payment_id::text,
           'The provider has several charges for it: ' || string_agg(provider_ref, ', ')
    from charged where outcome is distinct from 'returned' group by user_id, payment_id having count(*) > 1
    union all
    select 'unrecorded_charge', user_id, payment_id::text,
           format('The provider has %s, with no record here of its sending', provider_ref)
    from charged where not recorded
    union all
    select 'charged_but_not_settled', user_id, payment_id::text,
           format('The provider has %s, but the payment is %s', provider_ref, state)
    from charged
    where recorded and succeeded and outcome is distinct from 'returned'
      and state not in ('submitted', 'acknowledged', 'settled')
    union all
    select 'other_amount', user_id, payment_id::text,
           format('The provider charged %s cents, not %s', amount_cents, our_cents)
    from charged where amount_cents <> our_cents
    union all
    select 'taken_back_differs', c.user_id, c.payment_id::text,
           format('The provider has taken back %s cents of it, and its postings %s',
                  c.taken_back_cents, books.cents)
    from charged c,
    lateral (select coalesce(sum(case kind when 'reinstatement' then -1 else 1 end * amount_cents), 0)
             from postings
             where user_id = c.user_id and payment_id = c.payment_id and attempt = c.number
               and part <> '') books (cents)
    where c.outcome = 'settled' and c.taken_back_cents <> books.cents
    union all
    select 'too_much_sent_back', p.user_id, p.id::text,
           format('It was for %s cents, and its refunds and reversal come to %s',
                  p.amount_cents, back.cents)
    from (select user_id, original_payment_id, sum(amount_cents) as cents from payments
          where original_payment_id is not null and state in ('submitted', 'acknowledged', 'settled')
          group by 1, 2) back
    join audited p on p.user_id = back.user_id and p.id = back.original_payment_id
    where back.cents > p.amount_cents
    union all
    select 'settled_but_not_charged', p.user_id, p.id::text,
           format('The provider has no successful charge %s', a.provider_ref)
    from audited p
    left join attempts a
        on a.user_id = p.user_id and a.payment_id = p.id and a.number = p.attempt_count
    where p.state = 'settled' and coalesce(a.finished_at < $1, true) and coalesce(a.provider = any($4), true)
      and not exists (select from provider_charges c
                      where c.provider_ref = a.provider_ref and c.succeeded)
    union all
    select 'provider_not_checked', null, a.provider,
           format('%s settled payments, the last for %s, went through it, and it has no settings now',
                  count(*), max(p.value_date))
    from audited p
    join attempts a on a.user_id = p.user_id and a.payment_id = p.id and a.number = p.attempt_count
    where p.state = 'settled' and a.provider <> all($4) group by a.provider
    union all
    select 'postings_differ', p.user_id, p.id::text,
           format('It is %s for %s cents, and its postings credit its user %s',
                  p.state, p.amount_cents, coalesce(books.cents, 0))
    from audited p,
    lateral (select sum(case when credit_account = 'customer' then amount_cents
                             when debit_account = 'customer' then -amount_cents end) as cents
             from postings where user_id = p.user_id and payment_id = p.id
               and (part = '' or p.state <> 'settled' or attempt <> p.attempt_count)) books
    where coalesce(books.cents, 0) <> p.amount_cents * case
        when p.state <> 'settled' or p.rail = 'book' then 0 when p.direction = 'debit' then 1 else -1 end
    union all
    select 'released_early', p.user_id, p.id::text,
           format('Released at %s, before %s', a.claimed_at, p.release_at)
    from audited p
    join attempts a on a.user_id = p.user_id and a.payment_id = p.id and a.number = p.attempt_count
    where p.state = 'settled' and a.claimed_at < p.release_at and a.epoch is not null
    union all
    select 'past_cutoff', p.user_id, p.id::text,
           format('Submitted at %s, after the cutoff at %s', submitted_at, hard_cutoff)
    from audited p join attempts a on a.user_id = p.user_id and a.payment_id = p.id
    where submitted_at >= hard_cutoff
    union all
    select 'user_not_told', p.user_id, p.id::text, format('It is %s, with no notice of that', state)
    from audited p
    join (values ('settled', '{paid, refunded, reversed}'::text[]),
                 ('failed', '{failed, refund_failed, not_reversed}'),
                 ('parked', '{on_hold, not_reversed}'),
                 ('returned', '{returned, refund_failed, not_reversed}'))
        as owed (state, kinds) using (state)
    where not exists (select from outbox o
                      where o.user_id = p.user_id and o.payment_id = p.id and o.kind = any(owed.kinds))
    union all
    select 'history_differs', p.user_id, p.id::text, format('It is %s, but its history is not', state)
    from audited p
    where state is distinct from (
        select to_state from payment_history h
        where h.user_id = p.user_id and h.payment_id = p.id order by number desc limit 1)
    union all
    select 'schedule_stalled', s.user_id, s.id::text,
           format('The schedule is open, but no payment waits for %s', next_due)
    from schedules s
    where status = 'active' and trigger is null and not exists (
        select from payments p
        where p.user_id = s.user_id and p.schedule_id = s.id and p.due_date = s.next_due
          and p.state = 'warehoused')
    union all
    select 'total_miscounted', s.user_id, s.id::text,
           format('It has counted %s cents towards its total, and its payments come to %s',
                  s.planned_cents, its.cents)
    from schedules s,
    lateral (select coalesce(sum(amount_cents), 0) as cents from payments
             where user_id = s.user_id and schedule_id = s.id and (state <> 'cancelled' or dismissed)
               and (state, reason) is distinct from ('parked', 'paid_elsewhere')) its
    where s.total_cents is not null and s.status <> 'closed' and s.planned_cents <> its.cents
    union all
    select 'core_differs', i.user_id, i.instruction_id::text,
           format('Its credits need %s cents from the core, and %s were drawn. Its debits brought %s, '
                  'and %s were credited', needs.credit_cents, moved.drawn, needs.debit_cents, moved.credited)
    from (select user_id, coalesce(batch_id, id), batch_id is not null from audited
          where core_account_id is not null and rail <> 'book'
          union
          select user_id, instruction_id, is_batch from core_transfers where at >= $3
         ) i (user_id, instruction_id, is_batch),
    lateral (select coalesce(sum(cents) filter (where direction = 'credit'), 0) as credit_cents,
                    coalesce(sum(cents) filter (where direction = 'debit'), 0) as debit_cents
             from payments_of(i.user_id, i.instruction_id, i.is_batch) p,
             lateral (select case
                 when p.state = 'settled' then (
                     select sum(case when kind in ('return', 'dispute') then -1 else 1 end * amount_cents)
                     from postings
                     where user_id = p.user_id and payment_id = p.id and attempt = p.attempt_count)
                 when p.is_funded or p.direction = 'credit'
                      and p.state in ('released', 'submitted', 'acknowledged') then p.amount_cents
                 end) each (cents)
             where core_account_id is not null and rail <> 'book') needs,
    lateral (select coalesce(sum(amount_cents * case when step in ('fund', 'cover') then 1
                                                     when step = 'unfund' then -1 end), 0) as drawn,
                    coalesce(sum(amount_cents * case step when 'credit' then 1
                                                          when 'take_back' then -1 end), 0) as credited
             from core_transfers
             where user_id = i.user_id and instruction_id = i.instruction_id
               and (state = 'posted' or state = 'declined' and step <> 'fund')) moved
    where (needs.credit_cents, needs.debit_cents) <> (moved.drawn, moved.credited)
      and not exists (select from core_reviews
                      where user_id = i.user_id and instruction_id = i.instruction_id
                        and at between $1 - interval '15 minutes' and business_now())
      and not exists (select from breaks where kind = 'lost_batch' and subject = i.instruction_id::text)
    union all
    select * from schedule_findings
    union all
    select * from (
-- include: audit_intent
    ) intent
    union all
    select kind, user_id, subject, detail from (
-- include: alerts
    ) alerts
    where kind not in ('parked', 'overrides_frequent', 'stray_charge', 'notices_late',
                       'dead_letters', 'bill_missing', 'rail_held', 'bill_shortfall', 'deposit_loop',
                       'first_leg_closed', 'dispute', 'card_events_unread', 'exposure_limit',
                       'stalled')
)
select *, count(*) over () as total from findings order by kind, user_id, subject limit $2;
