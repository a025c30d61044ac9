-- name: applied
select id from provider_events where id = any($1);

-- name: add
with pruned as (delete from provider_events where provider = $1 and created_at < $4)
insert into provider_events (provider, id, created_at)
select $1, * from unnest($2::text[], $3::timestamptz[]) on conflict do nothing;
