-- name: extend
select extend_feed();

-- name: progress
select epoch, last_position, pruned_through from feed_progress;

-- name: at
select * from feed where position = $1;

-- name: of_all
select * from feed where position > $1 and position <= $2 and ($3::text[] is null or type = any($3))
order by position limit $4;

-- name: of_user
select * from feed
where user_id = $5 and position > $1 and position <= $2 and ($3::text[] is null or type = any($3))
order by position limit $4;

-- name: reach_of_user
select position from feed where user_id = $1 and position > $2 order by position offset $3 limit 1;

-- name: prune
-- The last item stays, for the cursor that points at it.
with oldest as (
    select position,
           bool_and(created_at < least(now(), (select business_now())) - $1::interval)
               over (order by position) as is_old
    from (select * from feed where position < (select last_position from feed_progress)
          order by position limit $2) first
), pruned as (
    delete from feed where position in (select position from oldest where is_old) returning position
), noted as (
    update feed_progress set pruned_through = (select max(position) from pruned)
    where exists (select from pruned)
)
select count(*) from pruned;

-- name: add_readers
insert into feed_readers (channel, position)
select channel, last_position from unnest($1::text[]) as channel, feed_progress
on conflict do nothing;

-- name: fan_out
with reader as (
    select position as since, least(position + $3, last_position) as through
    from feed_readers, feed_progress
    where channel = $1 and position < last_position
      and not exists (select from closed_channels where channel = $1) -- it goes on once it is open
    for update of feed_readers skip locked
), added as (
    insert into deliveries (user_id, id, channel, notice_id, state, tries, created_at, next_at, item)
    select user_id, id, $1, id, 'pending', 0, now, now + (position - since) * interval '1 microsecond',
           to_jsonb(feed)
    from reader, feed, business_now() as now
    where position > since and position <= through and type = any($2)
)
update feed_readers set position = through from reader where channel = $1 returning position;
