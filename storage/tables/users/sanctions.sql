-- name: lists
select * from sanctions_lists order by version desc limit $1;

-- name: names
select entry, name, individual from sanctions_names where version = $1;

-- name: add
with list as (
    insert into sanctions_lists (version, digest, entries, aliases)
    select coalesce(max(version), 0) + 1, $1, $2, $3 from sanctions_lists
    returning *
), names as (
    insert into sanctions_names (version, entry, name, individual)
    select list.version, entry, name, individual
    from list, jsonb_populate_recordset(null::sanctions_names, $4)
)
select * from list;

-- name: add_matches
insert into sanctions_matches (user_id, payment_id, subject, entry, listed_name, version)
select user_id, payment_id, subject, entry, listed_name, version
from jsonb_populate_recordset(null::sanctions_matches, $1)
on conflict do nothing;

-- name: cleared
select distinct user_id, subject, entry from sanctions_matches
where user_id = any($1) and cleared_at is not null;

-- name: clear
update sanctions_matches
set proposed_by = coalesce(proposed_by, current_actor()),
    cleared_at = case when proposed_by is not null then business_now() end,
    cleared_by = case when proposed_by is not null then current_actor() end
where user_id = $1 and payment_id = $2 and cleared_at is null
  and lower(proposed_by) is distinct from lower(current_actor())
returning entry;

-- name: of_payments
select m.* from unnest($1::text[], $2::uuid[]) as key (user_id, payment_id)
join sanctions_matches m using (user_id, payment_id) where cleared_at is null;
