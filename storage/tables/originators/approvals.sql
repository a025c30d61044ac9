-- name: of_payments
-- A schedule's submitters stand for those of its payments.
select key.id, key.kind = 'payment' and awaits_approval(key.user_id, key.batch_id, key.id, key.cents)
           as is_awaited,
       coalesce(s.submitters, '{}') || coalesce(a.submitters, '{}') as submitters, a.approved_by,
       coalesce(a.changes, 0) + coalesce(s.changes, 0) as changes
from unnest($1::text[], $2::uuid[], $3::uuid[], $4::uuid[], $5::bigint[], $6::text[])
    as key (user_id, id, batch_id, schedule_id, cents, kind)
left join approvals a on a.user_id = key.user_id and a.id = coalesce(key.batch_id, key.id)
left join approvals s on s.user_id = key.user_id and s.id = key.schedule_id;

-- name: submit
insert into approvals as a (user_id, id, subject, submitters) values ($1, $2, $3, array[$4])
on conflict (user_id, id) do update
set submitters = case when a.was_approved then '{}' else array_remove(a.submitters, $4) end || $4::text,
    changes = a.changes + 1, approved_by = null, was_approved = false;

-- name: copy_submitters
insert into approvals as a (user_id, id, subject, submitters)
select user_id, $3, subject, submitters from approvals where user_id = $1 and id = $2
on conflict (user_id, id) do update
set submitters = excluded.submitters, changes = a.changes + 1, approved_by = null, was_approved = false;

-- name: ensure
insert into approvals (user_id, id, subject, changes) values ($1, $2, $3, 0) on conflict do nothing;

-- name: approve
update approvals set approved_by = $3, was_approved = true where user_id = $1 and id = any($2);

-- name: waiting
select user_id, $2::uuid as id, $3::boolean as is_batch, count(*),
       (array_agg(id order by value_date, capture_order))[1] as first_payment_id,
       coalesce(sum(amount_cents) filter (where direction = 'debit'), 0)::bigint as debit_cents,
       coalesce(sum(amount_cents) filter (where direction = 'credit'), 0)::bigint as credit_cents
from payments_of($1, $2, $3) where state in ('warehoused', 'parked') and kind = 'payment'
group by 1;

-- name: awaited
-- A payment that has waited for over three days is parked, so no older value date need be read.
select * from (
    select p.user_id, coalesce(batch_id, p.id) as id, batch_id is not null as is_batch, count(*),
           (array_agg(p.id order by value_date, capture_order))[1] as first_payment_id,
           coalesce(sum(amount_cents) filter (where direction = 'debit'), 0)::bigint as debit_cents,
           coalesce(sum(amount_cents) filter (where direction = 'credit'), 0)::bigint as credit_cents
    from users u,
    lateral (select * from payments
             where user_id = u.id and value_date >= (select business_now()::date - 5)
               and (state = 'warehoused' and kind = 'payment' and reason is distinct from 'paused'
                    and (batch_id is not null or amount_cents > u.approval_over_cents)) is true
             offset 0) p
    where u.approval_over_cents is not null group by 1, 2, 3 offset 0) waiting
where id > $1
  and awaits_approval(user_id, case when is_batch then id end, id, debit_cents + credit_cents)
order by id limit $2;

-- name: batch_before
-- The originator's latest earlier batch of which anything was sent, under the same company id.
select b.id from batches b, batches this
where (this.user_id, this.id) = ($1, $2) and b.user_id = $1 and b.created_at <= this.created_at
  and b.id <> this.id and b.reverses is null
  and exists (select from payments
              where user_id = $1 and batch_id = b.id and company ->> 'id' = $3 and kind = 'payment'
                and attempt_count > 0)
order by b.created_at desc limit 1;

-- name: paid_before
select * from (select * from payments where user_id = $1 and value_date >= $2::date - 400
                 and (state in ('acknowledged', 'settled') and kind = 'payment' and batch_id is null) is true
               order by value_date desc limit $3) latest
order by value_date;

-- name: instruction
select user_id, id, false as is_batch from payments where id = $1
union all
select user_id, id, true from batches
where id = $1 and user_id in (select id from users where approval_over_cents is not null)
limit 1;
