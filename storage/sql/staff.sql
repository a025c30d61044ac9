-- name: rail_holds
select * from rail_holds order by rail;

-- name: hold_rails
insert into rail_holds (rail, reason) select unnest($1::text[]), $2 on conflict do nothing;

-- name: await_claims
select shard from leases order by shard for update;

-- name: lift_rails
delete from rail_holds where rail = any($1) returning rail;

-- name: begin_action
insert into audit_log (actor, action, subject) values ($1, $2, $3) returning number;

-- name: conclude_action
update audit_log set outcome = $2, detail = $3 where number = $1;

-- name: actions
select * from audit_log where number < coalesce($1::bigint, 9223372036854775807)
order by number desc limit $2;
