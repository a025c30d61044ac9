-- name: add
insert into batches (user_id, id, created_at, company_name, value_date, entries, debit_cents, credit_cents)
select user_id, id, created_at, company_name, value_date, entries, debit_cents, credit_cents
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
where user_id = $1 and batch_id = $2 and id > coalesce($3, '00000000-0000-0000-0000-000000000000'::uuid)
order by id limit $4;

-- name: present
select p.id from unnest($2::uuid[]) as key (id),
lateral (select id from payments where user_id = $1 and id = key.id limit 1) p;

-- name: elsewhere
select p.* from unnest($3::bytea[]) as key (digest),
lateral (select entry_digest, batch_id from payments
         where entry_digest = key.digest
           and (user_id = $1 and batch_id <> $2 and state not in ('cancelled', 'failed')) is true
         limit 1) p;

-- name: cancel_waiting
update payments set state = 'cancelled', reason = 'cancelled'
where user_id = $1 and batch_id = $2 and state in ('warehoused', 'parked');
