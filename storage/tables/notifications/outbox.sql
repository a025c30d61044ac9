-- name: page
select * from outbox
where user_id = $1 and summary_id is null and number < coalesce($2, 9e18::bigint)
  and (cardinality($3::text[]) = 0 or kind = any($3))
order by summary_id desc, number desc limit $4;

-- name: of_summary
select * from outbox
where user_id = $1 and summary_id = $5 and number < coalesce($2, 9e18::bigint)
  and (cardinality($3::text[]) = 0 or kind = any($3))
order by number desc limit $4;

-- name: of_payment
select * from outbox
where user_id = $1 and payment_id = $5 and number < coalesce($2, 9e18::bigint)
  and (cardinality($3::text[]) = 0 or kind = any($3))
order by number desc limit $4;

-- name: several
select o.* from unnest($1::text[], $2::uuid[]) as key (user_id, id),
lateral (select * from outbox where user_id = key.user_id and id = key.id limit 1) o;

-- name: try_lock_fan_out
select pg_try_advisory_xact_lock(hashtext('duly.sorting'));

-- name: awaiting_fan_out
select * from outbox where not fanned_out order by number limit $1;

-- name: mark_fanned_out
-- By number, since an index that begins with the user would read all of an employer's notices.
update only outbox o set fanned_out = true, summary_id = new.summary_id
from unnest($1::bigint[], $2::uuid[]) as new (number, summary_id)
where o.number = new.number and o.number = any($1) and not o.fanned_out;

-- name: open_summaries
select * from summaries where user_id = any($1);

-- name: save_summaries
insert into summaries (
    user_id, kind, value_date, direction, id, count, amount_cents, examples, first_at, last_at)
select
    user_id, kind, value_date, direction, id, count, amount_cents, examples, first_at, last_at
from jsonb_populate_recordset(null::summaries, $1)
on conflict (user_id, kind, value_date, direction) do update
set count = excluded.count, amount_cents = excluded.amount_cents, examples = excluded.examples,
    last_at = excluded.last_at;

-- name: take_due_summaries
delete from summaries
where id in (select id from summaries_due where due_at <= $2 order by due_at limit $1)
returning *;

-- name: fan_out_due
select now, case when exists (select from outbox where not fanned_out) then now
                 else least((select min(due_at) from summaries_due), now + interval '1 year') end as due_at
from business_now() as now;

-- name: increases
select * from outbox
where user_id = $1 and facts ? 'notice_ends' and (schedule_id = $2 or payment_id = $3)
  and (facts ->> 'notice_ends')::date > $4;
