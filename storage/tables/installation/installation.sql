-- name: has_installation
select to_regclass('installation') is not null;

-- name: stamp
with stamped as (
    insert into installation (mode, shards, sealed_blinding_key, clock_offset_us, started_at)
    select $1, $2, $3, coalesce(extract(epoch from $4::timestamptz - clock_timestamp()) * 1e6, 0),
           coalesce($4, now())
    where not exists (select from installation)
    returning shards
), fed as (
    insert into feed_progress (only_row) select true from stamped
)
insert into leases (shard) select generate_series(0, shards - 1) from stamped returning shard;

-- name: count_shards
-- Or the planner guesses a thousand, and spends longer compiling the queues' queries than running them.
analyze leases;

-- name: read
select id, mode, shards, sealed_blinding_key from installation;

-- name: status
select business_now() as now, exists (select from restore_holds where lifted_at is null) as held,
       exists (select from rail_holds where rail = 'ach') as ach_held, reference_stamp
from installation;

-- name: move_clock
update installation
set clock_offset_us = greatest(
    clock_offset_us, ceil(extract(epoch from $1::timestamptz - clock_timestamp()) * 1e6));

-- name: watermark
select coalesce((select at from watermarks where name = $1),
                (select least(created_at, started_at) - interval '1 day' from installation));

-- name: began_at
-- A provider keeps either real time or a sandbox's.
select least(created_at, started_at) - interval '1 day' from installation;

-- name: set_watermark
insert into watermarks (name, at) values ($1, $2)
on conflict (name) do update set at = greatest(watermarks.at, excluded.at);

-- name: safeguards_off
select name from pg_settings
where name in ('fsync', 'synchronous_commit', 'full_page_writes') and setting = 'off' order by 1;

-- name: may_create
select coalesce(has_schema_privilege(current_schema(), 'create'), false);
