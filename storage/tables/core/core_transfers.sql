-- name: due
select user_id, instruction_id as id, is_batch from (
    select * from core_reviews where at <= $1 order by at limit $2 * 100) due
group by 1, 2, 3 order by min(at) limit $2;

-- name: next_review_at
select min(at) from core_reviews;

-- name: lock
select pg_advisory_xact_lock(hashtext('duly.core'), hashtext($1 || $2::uuid::text));

-- name: take_reviews
delete from core_reviews where user_id = $1 and instruction_id = $2 and at <= $3;

-- name: add_review
insert into core_reviews (user_id, instruction_id, is_batch, at)
select $1, $2, $3, $4
where not exists (select from core_reviews where user_id = $1 and instruction_id = $2 and at = $4);

-- name: of_instructions
select t.* from (select distinct * from unnest($1::text[], $2::uuid[])) as key (user_id, id),
lateral (select * from core_transfers where user_id = key.user_id and instruction_id = key.id offset 0) t
order by number, at;

-- name: save
-- The core's own terms are kept, since a copy of this database may have used the key first.
insert into core_transfers (
    user_id, instruction_id, is_batch, number, step, core_account_id, amount_cents, sealed_request,
    at, state, reason)
select
    user_id, instruction_id, is_batch, number, step, core_account_id, amount_cents, sealed_request,
    at, state, reason
from jsonb_populate_record(null::core_transfers, $1)
on conflict (user_id, instruction_id, number, step) do update
set core_account_id = excluded.core_account_id, amount_cents = excluded.amount_cents,
    sealed_request = excluded.sealed_request, at = excluded.at, state = excluded.state,
    reason = excluded.reason
where core_transfers.state = 'pending'
returning number;

-- name: positions
with wanted as (
-- include: wanted
), needs as (
    select core_account_id, min(merchant) as merchant,
           sum(amount_cents) filter (
               where direction = 'credit' and (state = 'warehoused' and is_funded
                                               or state in ('released', 'submitted', 'acknowledged'))
           ) as held,
           sum(books.cents) filter (where direction = 'credit') as paid,
           sum(books.cents) filter (where direction = 'debit') as collected
    from payments_of($1, $2, $3) p,
    lateral (select sum(case when kind in ('return', 'dispute') then -1 else 1 end * amount_cents)
             from postings
             where p.state = 'settled' and user_id = p.user_id and payment_id = p.id
               and attempt = p.attempt_count) books (cents)
    where core_account_id is not null and rail <> 'book' group by 1
), moved as (
    -- Any step but a funding is a break if it is declined, and an operator then makes it by hand.
    select core_account_id,
           sum(amount_cents * case step when 'fund' then 1 when 'cover' then 1 when 'unfund' then -1 end)
               as drawn,
           sum(amount_cents * case step when 'clear' then 1 when 'unclear' then -1 end) as cleared,
           sum(amount_cents * case step when 'credit' then 1 when 'take_back' then -1 end) as credited
    from core_transfers
    where user_id = $1 and instruction_id = $2
      and (state = 'posted' or state = 'declined' and step <> 'fund')
    group by 1
)
select core_account_id, coalesce(merchant, '') as merchant,
       coalesce(wants.cents, 0)::bigint as wanted_cents, wants.has_new is true as has_new_wants,
       coalesce(held, 0)::bigint as held_cents, coalesce(paid, 0)::bigint as paid_cents,
       coalesce(collected, 0)::bigint as collected_cents, coalesce(drawn, 0)::bigint as drawn_cents,
       coalesce(cleared, 0)::bigint as cleared_cents, coalesce(credited, 0)::bigint as credited_cents,
       latest.amount_cents as declined_cents, latest.at as declined_at
from (needs full join moved using (core_account_id)) each
left join (select core_account_id, sum(amount_cents) as cents,
                  bool_or(reason is distinct from 'awaiting_deposit') as has_new
           from wanted group by 1) wants using (core_account_id)
left join lateral (select amount_cents, at, state from core_transfers
                   where user_id = $1 and instruction_id = $2 and step = 'fund'
                     and core_account_id = each.core_account_id
                   order by number desc limit 1) latest on latest.state = 'declined'
order by 1;

-- name: mark_funded
with wanted as (
-- include: wanted
), funded as (
    update payments p set is_funded = true from wanted
    where p.user_id = $1 and p.id = wanted.id and p.version = wanted.version
      and wanted.core_account_id = $5
    returning p.amount_cents
)
select coalesce(sum(amount_cents), 0)::bigint from funded;

-- name: lapse
update payments p set is_funded = false from payments_of($1, $2, $3) its
where p.user_id = $1 and p.id = its.id and p.state = 'warehoused' and p.is_funded;

-- name: lapse_beside_wanted
with wanted as (
-- include: wanted
)
update payments p set is_funded = false from payments_of($1, $2, $3) its
where p.user_id = $1 and p.id = its.id and p.state = 'warehoused' and p.is_funded
  and p.core_account_id = $5
  and p.timing -> 'target' in (select timing -> 'target' from wanted where core_account_id = $5);

-- name: has_core_account
select exists (select from payments_of($1, $2, $3) where core_account_id is not null and rail <> 'book');

-- name: is_waiting
select exists (select from payments_of($1, $2, $3)
               where state = 'warehoused' and reason in ('awaiting_core', 'awaiting_deposit'));

-- name: wanted
select * from (
-- include: wanted
) wanted
where core_account_id = $5 and capture_order > $6 order by capture_order limit $7;

-- name: to_wake
select * from payments_of($1, $2, $3)
where state = 'warehoused' and reason in ('awaiting_core', 'awaiting_deposit') and capture_order > $4
  and (is_funded or core_account_id is null)
order by capture_order limit $5;

-- name: link_adopted
-- A payment that a restore lost has come back from its bank, which knows nothing of the core.
update payments p set core_account_id = $4 from payments_of($1, $2, $3) its
where p.user_id = $1 and p.id = its.id and its.core_account_id is null and its.direction = $5
  and exists (select from attempts where user_id = $1 and payment_id = its.id and epoch is null)
returning p.id;

-- name: in_doubt
select distinct case when step in ('credit', 'take_back') then 'debit' else 'credit' end as direction
from (select subject::uuid from breaks where kind = 'lost_batch' and user_id = $1 and resolved_at is null
      union
      select instruction_id from core_reviews where user_id = $1 and is_batch) lost (id)
join core_transfers on user_id = $1 and instruction_id = lost.id
where lost.id <> $2 and state = 'posted'
  and not exists (select from batches where user_id = $1 and id = lost.id);

-- name: is_core_in_use
select exists (select from payment_methods where type = 'core_account' and status <> 'deleted')
    or exists (select from core_reviews);

-- name: count_posted
select count(*) from core_transfers where state = 'posted' and at >= $1 and at < $2;

-- name: suspense_movements
select count(*), coalesce(sum(amount_cents) filter (where comes_in), 0)::bigint as in_cents,
       coalesce(sum(amount_cents) filter (where not comes_in), 0)::bigint as out_cents
from (select amount_cents, step in ('fund', 'cover', 'unclear') as comes_in from core_transfers
      where state = 'posted' and step not in ('credit', 'take_back') and at >= $1 and at < $2) moved;
