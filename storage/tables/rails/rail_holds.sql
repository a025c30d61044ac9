-- name: rail_holds
select * from rail_holds order by rail, placed_at, id;

-- name: lock_rail_holds
select * from rail_holds where rail = any($1) order by rail, placed_at, id for update;

-- name: hold_rails
insert into rail_holds (rail, reason)
select unnest($1::text[]), $2::text
except select rail, reason from rail_holds where placed_by = current_actor();

-- name: await_claims
select shard from leases order by shard for update;

-- name: lift_holds
delete from rail_holds where id = any($1);

-- name: leave_holds
update rail_holds set left_by = left_by || current_actor()
where id = any($1) and current_actor() <> all(left_by);

-- name: hold_once
insert into rail_holds (rail, reason)
select rail, $2 from (select unnest($1::text[])
                      except select rail from rail_holds where placed_by = current_actor()) new (rail)
returning id;

-- name: times_lifted
select count(*) from lifted_rail_holds where rail = $1 and placed_by = $2 and lifted_at > $3;
