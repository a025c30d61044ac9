-- name: next_at
select least(
    business_now() + interval '1 year',
    (select min(first.release_at) - $2::interval from queues q,
     lateral (select release_at from payments
              where state = 'warehoused'
                and shard = q.shard and priority = q.priority and rail = q.rail
                and release_at > $1::timestamptz + $2::interval
              order by release_at limit 1) first),
    -- Cards are looked at once a day, at noon in New York.
    (select (min(first.expires - days) + time '12:00') at time zone 'America/New_York'
     from unnest($3::integer[]) as days,
     lateral (select expires from payment_methods
              where type = 'card' and status = 'active' and expires >
                    ($1::timestamptz at time zone 'America/New_York' - interval '12 h')::date + days
              order by expires limit 1) first),
    (select min(bill_expected_at) from schedules
     where status = 'active' and bill_expected_at is not null),
    (select $1::timestamptz from balances where freed_count > freed_seen limit 1));

-- name: busy_queues
select shard, priority, rail from queues q
where exists (select from payments
              where state = 'warehoused'
                and shard = q.shard and priority = q.priority and rail = q.rail
                and release_at > $1 and release_at <= $2 offset 0);

-- name: releasing
select * from payments
where state = 'warehoused' and shard = $1 and priority = $2 and rail = $3
  and (release_at, capture_order) >= ($4, $5) and (release_at, capture_order, id) > ($4, $5, $6)
  and release_at <= $7
order by release_at, capture_order, id limit $8;

-- name: expiring
select * from payment_methods
where type = 'card' and status = 'active' and (expires, id) > ($1, $2) and expires <= $3
order by expires, id limit $4;

-- name: expecting
select user_id, id from schedules where status = 'active' and bill_expected_at <= (select business_now())
order by bill_expected_at limit $1;

-- name: lock_expecting
select s.* from unnest($1::text[], $2::uuid[]) as key (user_id, id),
lateral (select * from schedules where user_id = key.user_id and id = key.id
         for no key update skip locked) s
where (status = 'active' and bill_expected_at <= $3) is true;

-- name: mark_missing_unread
update schedules set bill_missing = true, bill_expected_at = null
where (user_id, id) in (select * from unnest($1::text[], $2::uuid[]))
  and bill_expected_at <= business_now();

-- name: funded_ahead
select p.* from queues q,
lateral (select user_id, id from payments
         where state = 'warehoused' and shard = q.shard and priority = q.priority
           and rail = q.rail and release_at > $1 and release_at <= $2
           and (funding is not null and window_date is not null and (user_id, id) > ($3, $4)) is true
         offset 0) p
where q.rail in ('ach', 'wire')
order by user_id, id limit $5;
