-- name: add
insert into batches (
    user_id, id, created_at, company_name, value_date, entries, debit_cents, credit_cents, given_date)
select
    user_id, id, created_at, company_name, value_date, entries, debit_cents, credit_cents, given_date
from jsonb_populate_record(null::batches, $1);

-- name: get
select * from batches where user_id = $1 and id = $2;

-- name: page
select * from batches
where user_id = $1 and ($2::uuid is null or (created_at, id) < (
    select created_at, id from batches where user_id = $1 and id = $2))
order by created_at desc, id desc limit $3;

-- name: states
select state, count(*) from payments where user_id = $1 and batch_id = $2 group by 1 order by 1;

-- name: payments
select * from payments
where user_id = $1 and batch_id = $2 and capture_order > coalesce(
    (select capture_order from payments where user_id = $1 and id = $3), 0)
order by capture_order limit $4;

-- name: kin
select p.* from unnest($1::uuid[], $2::uuid[]) as family (first, last),
lateral (select user_id, id, batch_id, state, due_date, value_date from payments
         where schedule_id is null and id between family.first and family.last
           and (due_date = any($3) or value_date = any($3)
                or substring(uuid_send(id) from 11 for 2) = any($4)) is true
         offset 0) p;

-- name: attach
update payments set batch_id = $2 where user_id = $1 and id = any($3);

-- name: cancel_waiting
update payments set state = 'cancelled', reason = 'cancelled'
where user_id = $1 and batch_id = $2 and state in ('warehoused', 'parked');
