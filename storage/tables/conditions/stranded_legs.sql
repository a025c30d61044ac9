-- name: lapsed_followers
-- For each payment, the credit schedules that were to follow it and no longer do: closed ones, and
-- open ones that watch a closed schedule which had the name of the payment's own.
select key.id as first_id, s.*
from unnest($1::text[], $2::uuid[], $3::uuid[]) as key (user_id, id, schedule_id),
lateral (
    (select * from schedules
     where user_id = key.user_id and status = 'closed' and direction = 'credit'
       and watches = 'settled:' || coalesce(key.schedule_id, key.id)
     order by captured_at desc limit 1)
    union all
    (select follower.* from followers_of_closed f
     join schedules follower on follower.user_id = f.user_id and follower.id = f.schedule_id
     join schedules closed on closed.user_id = f.user_id
                          and closed.id = (follower.trigger ->> 'schedule_id')::uuid
     join schedules own on own.user_id = f.user_id and own.id = key.schedule_id
     where f.user_id = key.user_id and follower.direction = 'credit' and own.id <> closed.id
       and lower(own.name) = lower(closed.name) and own.captured_at >= closed.captured_at
     limit 1)) s;

-- name: report
select report_stranded_leg($1, $2, $3);

-- name: resolve
update breaks b set resolved_at = business_now(), resolved_by = current_actor(), resolution = $3
from unnest($1::text[], $2::uuid[]) as key (user_id, id)
where b.kind = 'stranded_leg' and b.user_id = key.user_id and b.payment_id = key.id
  and b.resolved_at is null;

-- name: lock_owed
-- A break that staff have resolved is money that they have dealt with. A debit has no break.
with stranded as (
    select payment_id as id, resolved_at from breaks where kind = 'stranded_leg' and user_id = $1
), owed as (
    select id from stranded where resolved_at is null and $3 = 'credit'
    union
    select leg.first_leg_id from schedules s
    join payments leg on leg.user_id = s.user_id and leg.schedule_id = s.id
    where s.user_id = $1 and s.status = 'closed' and s.watches = 'settled:' || $2::uuid
      and leg.state = 'cancelled' and leg.reason = 'schedule_closed' and leg.due_date >= $4
      and leg.first_leg_id not in (select id from stranded)
)
select * from payments
where user_id = $1 and id = any(array(select id from owed))
  and coalesce(schedule_id, id) = $2 and state = 'settled'
order by value_date desc, id limit $5 for no key update;

-- name: move
update payments set schedule_id = $3, state = 'warehoused', reason = null
where user_id = $1 and id = $2;
