-- name: add_breaks
insert into breaks (
    kind, rail, business_date, subject, user_id, payment_id, waiting_method_id, amount_cents, detail)
select kind, rail, business_date, subject, user_id, payment_id, waiting_method_id, amount_cents, detail
from jsonb_populate_recordset(null::breaks, $1)
on conflict (kind, subject) do nothing
returning id;

-- name: keep_only
with current as (select * from jsonb_populate_recordset(null::breaks, $3)),
resolved as (
    update breaks set resolved_at = business_now(), resolved_by = current_actor(), resolution = $4
    where kind = any($1) and subject = any($2) and resolved_at is null
      and (kind, subject) not in (select kind, subject from current)
)
insert into breaks (kind, rail, business_date, subject, user_id, payment_id, amount_cents, detail)
select kind, rail, business_date, subject, user_id, payment_id, amount_cents, detail from current
on conflict (kind, subject) do update
set amount_cents = excluded.amount_cents, detail = excluded.detail,
    resolved_at = null, resolved_by = null, resolution = null
where breaks.resolved_at is null or breaks.resolution = $4
   or breaks.amount_cents < excluded.amount_cents
   or breaks.kind = 'not_recovered' and breaks.detail <> excluded.detail;

-- name: get_break
select * from breaks where id = $1;

-- name: awaited_by
select id from breaks where user_id = $1 and waiting_method_id = $2 and resolved_at is null;

-- name: open_breaks
select * from breaks where resolved_at is null and ($1::uuid is null or id > $1)
order by id limit $2;

-- name: resolve_break
update breaks set resolved_at = business_now(), resolved_by = current_actor(), resolution = $2
where id = $1 and resolved_at is null returning id;

-- name: resolved_breaks
select * from breaks
where resolved_at is not null
  and ($1::uuid is null or (resolved_at, id) < (select resolved_at, id from breaks where id = $1))
order by resolved_at desc, id desc limit $2;
