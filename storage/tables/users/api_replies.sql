-- name: try_lock
select pg_try_advisory_xact_lock($1);

-- name: get
select key_digest, sealed_reply from api_replies
where user_id = $1 and key_digest = any($2) and created_at > now() - $3::interval;

-- name: put
insert into api_replies (user_id, key_digest, sealed_reply) values ($1, $2, $3)
on conflict (user_id, key_digest)
do update set sealed_reply = excluded.sealed_reply, created_at = now();

-- name: prune
with pruned as (
    delete from api_replies where (user_id, key_digest) in (
        select user_id, key_digest from api_replies where created_at <= now() - $1::interval
        limit $2 for update skip locked)
    returning 1
)
select count(*) from pruned;
