-- name: request_override
insert into overrides (action, rail, business_date, subject, reason) values ($1, $2, $3, $4, $5)
returning *;

-- name: lock_override
select * from overrides where id = $1 for update;

-- name: approve_override
update overrides set approved_by = current_actor(), approved_at = business_now() where id = $1
returning *;

-- name: overrides
select * from overrides order by requested_at desc limit $1;

-- name: get
select * from overrides where id = $1;

-- name: withdraw
update overrides set withdrawn_by = current_actor() where id = $1 returning *;

-- name: at_stake
-- Opening a window also brings back what has missed it. What waits for funds or for an approval has
-- no window, and could go in any.
select count(*), coalesce(sum(amount_cents), 0)::bigint from (
    select amount_cents from payments
    where state = 'warehoused' and rail = $2 and window_date between $3 and $3::date + 7
      and (window_date = $3 and ($1 = 'rerun' or window_name = $4)
           or $1 = 'open' and reason in ('missed_window', 'held_for_next_window'))
    union all
    select amount_cents from payments
    where state = 'warehoused' and window_date is null and rail = $2 and is_out_of_line(reason)) waiting;
