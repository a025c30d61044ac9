-- name: match_attempts
select key.provider_ref,
       exists (select from attempts a
               where a.user_id = key.user_id and a.payment_id = key.payment_id
                 and a.provider_ref = key.provider_ref) as recorded,
       exists (select from attempts a
               where a.user_id = key.user_id and a.payment_id = key.payment_id
                 and a.number = key.number) as claimed,
       exists (select from attempts a
               where a.user_id = key.user_id and a.payment_id = key.payment_id
                 and a.number = key.number and a.provider_ref is null and a.outcome is null
              ) as awaited,
       exists (select from strays s
               where s.user_id = key.user_id and s.provider_ref = key.provider_ref) as known_stray
from unnest($1::text[], $2::uuid[], $3::integer[], $4::text[])
    as key (user_id, payment_id, number, provider_ref);

-- name: place
insert into restore_holds (evidence) values ($1) on conflict do nothing returning id;

-- name: is_in_force
select exists (select from restore_holds where lifted_at is null);

-- name: lift
update restore_holds set lifted_at = business_now(), lifted_by = current_actor(), lifted_because = $1
where lifted_at is null returning id;

-- name: add_stray
insert into strays (user_id, provider_ref, payment_id, amount_cents, outcome)
values ($1, $2, $3, $4, $5)
on conflict (user_id, provider_ref) do update set outcome = excluded.outcome
where strays.outcome = 'unmatched';

-- name: payable_strays
select count(*)
from strays s join payments p on p.user_id = s.user_id and p.id = s.payment_id
where s.outcome = 'unmatched' and p.state not in ('settled', 'cancelled');

-- name: unmatched
select * from strays where outcome = 'unmatched' and resolved_at is null
order by found_at limit $1;

-- name: resolve
update strays set resolved_at = business_now(), resolved_by = current_actor(), resolution = $2
where provider_ref = $1 and outcome = 'unmatched' and resolved_at is null
returning provider_ref;

-- name: has_unmatched
select exists (select from strays where user_id = $1 and payment_id = $2 and outcome = 'unmatched');
