-- name: get
select * from payment_methods where user_id = $1 and id = $2;

-- name: page
select * from payment_methods
where user_id = $1 and status = 'active' and ($2::uuid is null or id > $2)
order by id limit $3;

-- name: by_token
select * from payment_methods where token = any($1) and status = 'active' for share;

-- name: has_customer
select exists (select from payment_methods where user_id = $1 and customer = $2);

-- name: add
insert into payment_methods select * from jsonb_populate_recordset(null::payment_methods, $1);

-- name: lock
select * from payment_methods where user_id = $1 and id = $2 for no key update;

-- name: delete
update payment_methods set status = 'deleted' where user_id = $1 and id = $2;
