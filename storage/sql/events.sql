-- name: revisions
select * from events where user_id = $1 and type = $2 and account = $3 and id = $4
order by revision;

-- name: add
insert into events select * from jsonb_populate_record(null::events, $1);
