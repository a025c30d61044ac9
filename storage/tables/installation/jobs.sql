-- name: acquire
-- Renews those held, and takes those that are free under a new epoch. Every statement that may wait
-- for several jobs locks them in the order of their names, or two could deadlock.
update jobs
set owner = $1, expires_at = now() + $2, epoch = epoch + (expires_at <= now())::integer,
    acquired_at = case when expires_at <= now() then now() else acquired_at end,
    next_step_at = case when expires_at <= now() then business_now() else next_step_at end
where name = any(
    array(select name from jobs where owner = $1 and expires_at > now() order by name for no key update)
    || array(select name from jobs where expires_at <= now() for update skip locked))
returning name, epoch;

-- name: release
update jobs set owner = null, expires_at = '-infinity'
where name = any(array(select name from jobs where owner = $1 order by name for no key update));

-- name: due
select name, epoch, next_step_at from jobs
where owner = $1 and expires_at > now() and next_step_at <= (select business_now());

-- name: lock
select name from jobs
where name = $1 and owner = $2 and epoch = $3 and expires_at > clock_timestamp() for key share;

-- name: finish
update jobs set next_step_at = $4 where name = $1 and epoch = $2 and next_step_at = $3;

-- name: hurry
update jobs set next_step_at = business_now()
where name = any(array(select name from jobs where name = any($1) order by name for no key update));

-- name: list_all
select name, epoch, next_step_at, case when expires_at > now() then owner end as owner
from jobs order by name;

-- name: register
insert into jobs (name) select unnest($1::text[]) except select name from jobs on conflict do nothing;
