-- name: ids_of_others
select distinct company_id from users, unnest(company_ids) as company_id
where company_ids <> '{}' and company_ids && $2 and id <> $1 and company_id = any($2);

-- name: bind
update users set company_ids = $2 where id = $1 and company_ids = '{}';

-- name: has_sent_a_file
select exists (select from batches where user_id = $1 and file_id is not null and reverses is null);

-- name: has_used_name
select exists (select from batches where user_id = $1 and company_name = $2);

-- name: exposure
select user_id, batch_id, case when batch_id is not null then (timing ->> 'target')::date end as day,
       coalesce(sum(amount_cents) filter (
           where state in ('released', 'submitted', 'acknowledged')
              or state = 'settled' and direction = 'debit' and settlement_date >= $2), 0)::bigint
           as exposed_cents,
       coalesce(sum(amount_cents) filter (where is_waiting), 0)::bigint as waiting_cents,
       coalesce(sum(amount_cents) filter (where is_waiting and amended = '{}'), 0)::bigint as unchanged_cents,
       coalesce(sum(amount_cents) filter (
           where is_waiting and amended <> '{}' and reason is distinct from 'over_exposure_limit'), 0)::bigint
           as amended_cents,
       coalesce(sum(amount_cents) filter (
           where is_waiting and amended <> '{}' and reason = 'over_exposure_limit' and state = 'warehoused'),
           0)::bigint as held_cents,
       bool_or(attempt_count > 0) as has_begun
from payments,
lateral (select attempt_count = 0 and (state = 'warehoused' or reason = 'over_exposure_limit')) w (is_waiting)
where user_id = any($1) and value_date between $2::date - 14 and $2::date + 21
  and rail = 'ach' and kind = 'payment'
group by 1, 2, 3 order by min(capture_order);

-- name: users_held
select distinct user_id from payments
where state = 'warehoused' and reason in ('awaiting_approval', 'over_exposure_limit') order by user_id;

-- name: held
-- The smallest payment stands for each batch and date, in the order in which they were asked for.
-- Retries need room of their own, so they stand apart from first tries.
select * from (
    select distinct on (user_id, coalesce(batch_id, id), reason, timing ->> 'target', attempt_count > 0) *
    from payments
    where state = 'warehoused' and reason in ('awaiting_approval', 'over_exposure_limit')
      and user_id = $1
    order by user_id, coalesce(batch_id, id), reason, timing ->> 'target', attempt_count > 0,
             amount_cents) held
order by capture_order;

-- name: held_with
select * from payments_of($1, $2, $3)
where state = 'warehoused' and reason = $4 and (timing ->> 'target')::date = $5
  and capture_order > $6
order by capture_order limit $7;
