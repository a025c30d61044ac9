-- name: seed
with seeded as (
    insert into calendar_versions (rail, version, reason)
    select unnest($1::text[]), 1, 'The Federal Reserve''s holidays'
)
insert into closures (rail, day, name)
select rail, day, name from unnest($1::text[]) as rail, unnest($2::date[], $3::text[]) as h (day, name);

-- name: current
select rail, max(version) as version,
       array(select day from closures c where c.rail = v.rail) as closures
from calendar_versions v group by rail;

-- name: closures
select day, name from closures where rail = $1 and day between $2 and $3 order by day;

-- name: versions
select * from calendar_versions where rail = $1 order by version;

-- name: lock
update installation set reference_stamp = gen_random_uuid();

-- name: change
with added as (
    insert into closures (rail, day, name) select $1, $2, $4 where $3
), removed as (
    delete from closures where rail = $1 and day = $2 and not $3
)
insert into calendar_versions (rail, version, reason, day, closed)
select $1, max(version) + 1, $4, $2, $3 from calendar_versions where rail = $1;

-- name: change_hours
insert into calendar_versions (rail, version, reason, hours)
select $1, max(version) + 1, 'The rail''s hours were changed in the settings', $2
from calendar_versions where rail = $1;

-- name: gone_for
select count(*), coalesce(sum(amount_cents), 0)::bigint from payments
where value_date = $2 and rail = $1 and (state in ('released', 'submitted', 'acknowledged')) is true;
