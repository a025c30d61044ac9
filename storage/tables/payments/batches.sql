-- name: add
insert into batches (
    user_id, id, created_at, company_name, value_date, entries, debit_cents, credit_cents,
    given_date, file_id, last_stated_date, terms_digest, replaces, reverses, metadata)
select
    user_id, id, created_at, company_name, value_date, entries, debit_cents, credit_cents,
    given_date, file_id, last_stated_date, terms_digest, replaces, reverses, metadata
from jsonb_populate_record(null::batches, $1);

-- name: set_metadata
update batches set metadata = $3 where user_id = $1 and id = $2;

-- name: mark_cancelled
update batches set cancelled_at = $3 where user_id = $1 and id = $2 and cancelled_at is null;

-- name: several
select b.* from unnest($1::text[], $2::uuid[]) as key (user_id, id),
lateral (select * from batches where user_id = key.user_id and id = key.id limit 1) b;

-- name: add_up
update batches b
set (value_date, entries, debit_cents, credit_cents) = (
    select min(value_date), count(*),
           coalesce(sum(amount_cents) filter (where direction = 'debit'), 0),
           coalesce(sum(amount_cents) filter (where direction = 'credit'), 0)
    from payments where user_id = b.user_id and batch_id = b.id)
where user_id = $1 and id = $2;

-- name: get
select * from batches where user_id = $1 and id = $2;

-- name: page
select * from batches
where user_id = $1 and ($2::uuid is null or (created_at, id) < (
    select created_at, id from batches where user_id = $1 and id = $2))
order by created_at desc, id desc limit $3;

-- name: with_file_id
select * from batches where user_id = $1 and file_id = $2 order by created_at desc limit $3;

-- name: replacement
with recursive later as (
    select * from batches where user_id = $1 and replaces = $2
    union all
    select b.* from later join batches b on b.user_id = $1 and b.replaces = later.id
)
select * from later order by created_at desc limit 1;

-- name: first_date_to_compare
-- A batch may have been given a date before its own, or may still be waiting after its date.
select least(
    $2::date,
    (select min(value_date) from batches where user_id = $1 and last_stated_date >= $2),
    (select min(value_date) from (
        select value_date from payments
        where user_id = $1 and state = 'parked' and batch_id is not null
        union all
        select value_date from payments
        where user_id = $1 and state = 'warehoused' and batch_id is not null
        offset 0) waiting));

-- name: earlier_payments
-- A recovered entry is told from a recovered single payment by the small serial that ends its id.
select p.id, p.batch_id, p.company ->> 'id' as company_id,
       p.company ->> 'description' as description, p.direction, p.amount_cents, p.state,
       p.due_date, p.value_date,
       p.payment_method_id, m.account_digest, m.sealed_holder, m.last4, m.account_type,
       m.holder_type
from (select * from payments
      where user_id = $1 and (value_date, id) > ($2, $3)
        and (((greatest(due_date, value_date) >= $7 or state in ('parked', 'warehoused'))
              and least(due_date, value_date) <= $4
              or substring(uuid_send(id) from 11 for 2) between $8 and $9)
             and state not in ('cancelled', 'failed') and kind = 'payment' and not is_reversed($1, id)
             and case when $5 then batch_id is null and schedule_id is null and rail = 'ach'
                                   and substring(uuid_send(id) from 13 for 2) = '\x0000'
                                   and request_digest is null
                      else batch_id is not null end) is true
      order by value_date, id limit $6) p
left join lateral (select * from payment_methods
                   where user_id = p.user_id and id = p.payment_method_id limit 1) m on true
order by p.value_date, p.id;

-- name: states
select state, count(*) from payments where user_id = $1 and batch_id = $2 group by 1 order by 1;

-- name: is_unpaid
select not exists (select from payments
                   where user_id = $1 and batch_id = $2 and state not in ('cancelled', 'failed')
                     and not is_reversed($1, id));

-- name: reversal_sums
-- They are of the batch's own reversals, and of the reversals of its entries.
select coalesce(sum(amount_cents) filter (
           where state not in ('cancelled', 'failed', 'returned', 'parked')), 0)::bigint as reversed_cents,
       coalesce(sum(amount_cents) filter (where state in ('failed', 'returned') and exists (
           select from payments where user_id = $1 and id = r.original_payment_id
                                  and state in ('acknowledged', 'settled'))), 0)::bigint
           as unrecovered_cents
from payments r
where user_id = $1 and original_payment_id is not null and kind = 'reversal'
  and (batch_id = $2 or (select batch_id from payments
                         where user_id = $1 and id = r.original_payment_id) = $2);

-- name: payments
select * from payments
where user_id = $1 and batch_id = $2 and capture_order > coalesce(
    (select capture_order from payments where user_id = $1 and id = $3), 0)
order by capture_order limit $4;

-- name: waiting_reversals
select * from payments
where user_id = $1 and batch_id = $2 and kind = 'reversal' and state in ('warehoused', 'parked')
order by capture_order limit $3 for no key update;

-- name: similar_entries
-- An entry that has been reversed is owed again, as a cancelled one is.
select p.* from unnest($1::uuid[], $2::uuid[]) as family (first, last),
lateral (select user_id, id, batch_id, due_date, value_date,
                case when is_reversed(user_id, id) then 'cancelled' else state end as state
         from payments
         where schedule_id is null and id between family.first and family.last
           and (due_date = any($3) or value_date = any($3)
                or substring(uuid_send(id) from 11 for 2) = any($4)) is true
         offset 0) p;

-- name: correction_of
-- The payee is known by the old account, the new one, or the identification number and amount.
-- A later file of at most half the size, with the same amount, makes up for it whatever its date.
select later.user_id, later.id, later.batch_id, later.state, later.due_date, later.value_date
from payments unpaid
join payments later using (user_id, direction)
join payment_methods ours on ours.user_id = $1 and ours.id in (unpaid.payment_method_id, $6)
join payment_methods theirs on theirs.user_id = $1 and theirs.id = later.payment_method_id
where unpaid.user_id = $1 and unpaid.id = $2 and later.value_date >= $5
  and (later.value_date = any($3) or substring(uuid_send(later.id) from 11 for 2) = any($4)
       or (later.amount_cents = unpaid.amount_cents
           and 2 * (select entries from batches where user_id = $1 and id = later.batch_id)
               <= (select entries from batches where user_id = $1 and id = unpaid.batch_id)))
  and (theirs.id = ours.id or theirs.account_digest = ours.account_digest
       or (later.reference = unpaid.reference and later.amount_cents = unpaid.amount_cents))
  and later.batch_id <> unpaid.batch_id and later.capture_order > unpaid.capture_order
  and later.state not in ('cancelled', 'failed') and later.kind = 'payment'
  and later.company -> 'id' = unpaid.company -> 'id'
  and (upper(later.company ->> 'description') = upper(unpaid.company ->> 'description')
       or later.amount_cents = unpaid.amount_cents)
limit 1;

-- name: waiting_on_account
with paid as (
    select id, account_digest from payment_methods where user_id = $1 and id = $2
), same_account as (
    select id from paid
    union
    select m.id from paid join payment_methods m using (account_digest) where m.user_id = $1
)
select p.id from same_account m,
lateral (select id from payments
         where user_id = $1 and payment_method_id = m.id
           and (state = 'warehoused' and batch_id is not null) is true
           and (direction = $3 and value_date between $4 and $5 and attempt_count = 0
                and kind = 'payment') is true
         offset 0) p;

-- name: changed_by_hand
select id from payments
where user_id = $1 and batch_id = $2
  and (state = 'cancelled' or amended && array['amount_cents', 'payment_method_id'])
order by capture_order;

-- name: same_entries
select family.earlier from unnest($3::uuid[], $4::uuid[], $5::uuid[]) as family (earlier, first, last)
where exists (select from payments
              where user_id = $1 and id between family.first and family.last
                and (batch_id = $2) is true);

-- name: compare_accounts
with accounts as (
    select coalesce(m.account_digest, uuid_send(m.id)), count(*) filter (where p.batch_id = $2) as old,
           count(*) filter (where p.batch_id = $3) as new,
           sum(p.amount_cents) filter (where p.batch_id = $2) as old_cents
    from payments p,
    lateral (select * from payment_methods where user_id = p.user_id and id = p.payment_method_id limit 1) m
    where p.user_id = $1 and p.batch_id in ($2, $3) and (p.id <> all($4) or p.state <> 'cancelled')
    group by 1
)
select coalesce(sum(old), 0)::bigint as cancelled,
       coalesce(sum(old) filter (where new = 0), 0)::bigint as dropped,
       coalesce(sum(old_cents) filter (where new = 0), 0)::bigint as dropped_cents,
       coalesce(sum(new) filter (where old = 0), 0)::bigint as added
from accounts;

-- name: under_another_user
-- It goes by a sample of the batch's entries, so that a large file costs no more than a small one.
with sample as materialized (
    select p.id, p.direction, p.value_date, p.company -> 'id' as company_id, m.account_digest
    from (select * from payments where user_id = $1 and batch_id = $2
          order by capture_order limit 200) p,
    lateral (select * from payment_methods where user_id = $1 and id = p.payment_method_id limit 1) m
)
select theirs.user_id, theirs.batch_id
from sample,
lateral (select p.user_id, p.batch_id
         from (select user_id, id from payment_methods
               where account_digest = sample.account_digest and user_id <> $1 limit 20) m
         join payments p on p.user_id = m.user_id and p.payment_method_id = m.id
         where p.value_date between sample.value_date - 3 and sample.value_date + 3
           and p.direction = sample.direction and p.company -> 'id' = sample.company_id
           and p.state not in ('cancelled', 'failed') and not is_reversed(p.user_id, p.id)
         limit 1) theirs
group by 1, 2 having 2 * count(*) > (select count(*) from sample)
limit 1;

-- name: has_core_account
select direction, bool_or(core_account_id is not null) from payments
where user_id = $1 and batch_id = $2 and kind = 'payment' group by 1;

-- name: attach
update payments
set batch_id = $2, core_account_id = case direction when 'debit' then $4::uuid else $5::uuid end
where user_id = $1 and id = any($3);

-- name: cancel_waiting
update payments set state = 'cancelled', reason = 'cancelled'
where user_id = $1 and batch_id = $2 and state in ('warehoused', 'parked') and kind = 'payment';

-- name: by_id
select * from batches where id = $1;

-- name: newest
select * from batches
where (created_at, id) < (coalesce((select created_at from batches where id = $1), 'infinity'),
                          coalesce($1::uuid, '00000000-0000-0000-0000-000000000000'))
order by created_at desc, id desc limit $2;
