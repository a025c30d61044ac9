-- name: add
insert into deliveries (
    user_id, id, channel, notice_id, state, tries, created_at, next_at, taken_until, finished_at, error)
select
    user_id, id, channel, notice_id, state, tries, created_at, next_at, taken_until, finished_at, error
from jsonb_populate_recordset(null::deliveries, $1);

-- name: channels_due
-- It hops through the index from one channel's earliest to the next's.
with recursive earliest as (
    (select channel, next_at from deliveries where state = 'pending' order by 1, 2 limit 1)
    union all
    select next.* from earliest,
    lateral (select channel, next_at from deliveries
             where state = 'pending' and channel > earliest.channel order by 1, 2 limit 1) next
)
select channel from earliest where next_at <= (select business_now());

-- name: take
update deliveries set taken_until = now() + $3
where (user_id, notice_id, id, channel) in (
    select user_id, notice_id, id, channel from deliveries
    where channel = $1 and state = 'pending' and next_at <= (select business_now())
      and coalesce(taken_until < now(), true)
    order by next_at limit $2 for update skip locked)
returning *;

-- name: save
with made as (
    delete from deliveries d using jsonb_populate_recordset(null::deliveries, $1) new
    where (d.user_id, d.notice_id, d.id, d.channel) = (new.user_id, new.notice_id, new.id, new.channel)
      and d.item is not null and new.state = 'delivered'
)
update deliveries d
set state = new.state, tries = new.tries, next_at = new.next_at, finished_at = new.finished_at,
    error = new.error, taken_until = null
from jsonb_populate_recordset(null::deliveries, $1) new
where (d.user_id, d.notice_id, d.id, d.channel) = (new.user_id, new.notice_id, new.id, new.channel)
  and (d.state = 'pending') is true and (d.item is null or new.state <> 'delivered');

-- name: of_notices
select * from deliveries where user_id = $1 and notice_id = any($2) order by created_at, channel;

-- name: dead
select * from deliveries where state = 'dead' and (id, channel) > ($1, $2)
order by id, channel limit $3;

-- name: replay
with revived as (
    update deliveries set state = 'pending', tries = 0, next_at = $4, finished_at = null
    where state = 'dead' and (id, channel) in (
        select id, channel from deliveries
        where state = 'dead' and ($1::uuid is null or id = $1) and ($2::text is null or channel = $2)
        limit $3)
    returning channel
), opened as (
    delete from closed_channels where channel in (select channel from revived)
)
select count(*) from revived;

-- name: discard
with chosen as materialized (
    select id, channel from deliveries
    where state = 'dead' and ($1::uuid is null or id = $1) and ($2::text is null or channel = $2)
    limit $3
), of_notices as (
    update deliveries set state = 'discarded'
    where state = 'dead' and item is null and (id, channel) in (select * from chosen)
), of_items as (
    delete from deliveries
    where state = 'dead' and item is not null and (id, channel) in (select * from chosen)
)
select count(*) from chosen;

-- name: close_channel
insert into closed_channels (channel) values ($1) on conflict do nothing;

-- name: is_closed
select exists (select from closed_channels where channel = $1);
