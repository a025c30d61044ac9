-- name: get
select * from payments where user_id = $1 and id = $2;

-- name: lock
select * from payments where user_id = $1 and id = $2 for no key update;

-- name: page
select * from payments
where user_id = $1 and (value_date, id) > ($2, $3) and value_date <= $4
  and ($5::text is null or state = $5)
  and ($6::uuid is null or schedule_id = $6)
order by value_date, id limit $7;

-- name: of_schedules
-- What bears on a schedule's future: the unfinished payments, and any with a date still to come.
select p.*
from unnest($2::uuid[], $3::date[]) as key (schedule_id, since)
join payments p on p.user_id = $1 and p.schedule_id = key.schedule_id
where p.due_date >= key.since or p.state in ('warehoused', 'parked', 'released', 'submitted', 'acknowledged')
order by p.due_date;

-- name: waiting_on_method
select * from payments
where user_id = $1 and payment_method_id = $2 and state in ('warehoused', 'parked')
order by value_date, id limit $3;

-- name: parked
select * from payments where state = 'parked' and ($1::uuid is null or id > $1)
order by id limit $2;

-- name: owner_of_parked
select user_id from payments where state = 'parked' and id = $1;

-- name: owner_of_submitted
select user_id from payments where state = 'submitted' and id = $1;

-- name: credits_use
select exists (select from payments
               where user_id = $1 and payment_method_id = $2 and direction = 'credit'
                 and state in ('warehoused', 'parked'))
    or exists (select from schedules
               where user_id = $1 and payment_method_id = $2 and direction = 'credit'
                 and status <> 'closed');

-- name: history
select * from payment_history where user_id = $1 and payment_id = any($2) order by number;

-- name: attempts
select * from attempts where user_id = $1 and payment_id = any($2) order by number;
