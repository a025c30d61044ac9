-- name: take_turns
insert into rate_limits as turns (endpoint, next_at) values ($1, clock_timestamp() + $2)
on conflict (endpoint) do update set next_at = greatest(turns.next_at + $2, excluded.next_at)
returning next_at - $2 - clock_timestamp() as wait,
          (select count(*) from processes where expires_at > now()) as processes;

-- name: delay_turns
update rate_limits set next_at = greatest(next_at, clock_timestamp() + $2) where endpoint = $1;

-- name: take_if_rested
insert into rate_limits as turns (endpoint, next_at) values ($1, clock_timestamp())
on conflict (endpoint) do update set next_at = excluded.next_at
where turns.next_at <= excluded.next_at - $2::interval
returning endpoint;
