-- name: settle
-- A debit brings money in through the rail for the customer. A credit sends the customer's out.
-- A book payment moves none in or out, and the core has already booked both of its sides.
insert into postings (
    user_id, payment_id, attempt, kind, debit_account, credit_account, amount_cents, date,
    posted_at, receipt_number, rail, direction, merchant, reference, last4, payment_kind,
    original_payment_id)
select p.user_id, p.id, a.number, 'settlement',
       case when a.rail = 'book' then 'core:from' when a.direction = 'debit' then 'clearing:' || a.rail
            else 'customer' end,
       case when a.rail = 'book' then 'core:to' when a.direction = 'debit' then 'customer'
            else 'clearing:' || a.rail end,
       a.amount_cents, coalesce(p.settlement_date, p.value_date), $4, key.receipt_number, a.rail, a.direction, p.merchant,
       p.reference, a.last4, p.kind, p.original_payment_id
from unnest($1::text[], $2::uuid[], $3::text[]) as key (user_id, id, receipt_number),
lateral (select * from payments where user_id = key.user_id and id = key.id limit 1) p,
lateral (select * from attempts
         where user_id = p.user_id and payment_id = p.id and number = p.attempt_count limit 1) a;

-- name: return
-- It is for what had not already come back in part.
insert into postings (
    user_id, payment_id, attempt, kind, debit_account, credit_account, amount_cents, date,
    posted_at, receipt_number, rail, direction, merchant, reference, last4, reason, payment_kind,
    original_payment_id)
select was.user_id, was.payment_id, was.attempt, 'return', was.credit_account, was.debit_account,
       was.amount_cents - (select coalesce(sum(amount_cents), 0) from postings
                           where user_id = was.user_id and payment_id = was.payment_id
                             and attempt = was.attempt and kind = 'return'),
       greatest(was.date, $4), $3, was.receipt_number, was.rail, was.direction,
       was.merchant, was.reference, was.last4, p.reason, was.payment_kind, was.original_payment_id
from unnest($1::text[], $2::uuid[]) as key (user_id, id)
join payments p on p.user_id = key.user_id and p.id = key.id
join postings was on was.user_id = p.user_id and was.payment_id = p.id
                 and was.attempt = p.attempt_count and was.kind = 'settlement';

-- name: part
insert into postings (
    user_id, payment_id, attempt, kind, part, debit_account, credit_account, amount_cents, date,
    posted_at, receipt_number, rail, direction, merchant, reference, last4, payment_kind,
    original_payment_id)
select user_id, payment_id, attempt, $4::text, $5,
       case $4 when 'reinstatement' then debit_account else credit_account end,
       case $4 when 'reinstatement' then credit_account else debit_account end,
       $6, greatest(date, $7), $8, receipt_number, rail, direction, merchant, reference, last4,
       payment_kind, original_payment_id
from postings where user_id = $1 and payment_id = $2 and attempt = $3 and kind = 'settlement'
  and not exists (select from archived_postings
                  where (user_id, payment_id, attempt, kind, part) = ($1, $2, $3, $4::text, $5::text))
on conflict do nothing;

-- name: of_payment
select * from postings where user_id = $1 and payment_id = $2 order by number;

-- name: of_user
select * from postings where user_id = $1 and (date, number) > ($2, $3) and date <= $4
order by date, number limit $5;

-- name: pending
select * from payments
where user_id = $1 and (value_date, id) > ($2, $3) and value_date <= $4
  and state in ('warehoused', 'parked', 'released', 'submitted', 'acknowledged')
  and reason is distinct from 'paused'
order by value_date, id limit $5;

-- name: subtotals
select kind, payment_kind, direction, count(*), sum(amount_cents)::bigint as amount_cents
from postings where user_id = $1 and date between $2 and $3 group by 1, 2, 3
union all
select 'pending', kind, direction, count(*), sum(amount_cents)::bigint
from payments
where user_id = $1 and value_date between $2 and $3
  and state in ('warehoused', 'parked', 'released', 'submitted', 'acknowledged')
  and reason is distinct from 'paused'
group by 2, 3;

-- name: in_order
select p.*, a.provider, coalesce(filed.trace_number, a.trace_number) as trace_number, filed.file,
       coalesce(filed.company_id, nullif(a.request #>> '{company,id}', '')) as company_id
from (select * from postings where (posted_at, number) > ($1, $2) and posted_at < $3
      order by posted_at, number limit $4) p
cross join lateral (select * from attempts
                    where (user_id, payment_id, number) = (p.user_id, p.payment_id, p.attempt)
                    limit 1) a
left join lateral (select e.trace_number, f.name as file, e.batch::jsonb ->> 'company_id' as company_id
                   from ach_entries e join ach_files f on f.number = e.file_number
                   where e.ref = a.provider_ref limit 1) filed on true
order by p.posted_at, p.number;

-- name: settlements
select provider, rail, sum(count)::bigint as count,
       sum(amount_cents * (kind = 'settlement' and (direction = 'debit' or rail = 'book'))::int)::bigint
           as debit_cents,
       sum(amount_cents * (kind = 'settlement' and (direction = 'credit' or rail = 'book'))::int)::bigint
           as credit_cents,
       sum(amount_cents * (kind = 'return' and direction = 'debit')::int)::bigint as returned_debit_cents,
       sum(amount_cents * (kind = 'return' and direction = 'credit')::int)::bigint as returned_credit_cents,
       sum(amount_cents * (kind = 'dispute')::int)::bigint as disputed_cents,
       sum(amount_cents * (kind = 'reinstatement')::int)::bigint as reinstated_cents
from posting_sums where date = $1 group by 1, 2 order by 1, 2;
