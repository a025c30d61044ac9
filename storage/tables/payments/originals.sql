-- name: several
select p.id, p.state, p.amount_cents, coalesce(p.settlement_date, p.value_date) as settles_on,
       a.provider_ref, a.request, back.*, disputed.*,
       (select coalesce(sum(amount_cents), 0)::bigint from postings
        where user_id = p.user_id and payment_id = p.id and attempt = p.attempt_count
          and kind = 'return' and part <> '') as returned_cents
from unnest($1::text[], $2::uuid[]) as key (user_id, id)
cross join lateral (select * from payments where user_id = key.user_id and id = key.id limit 1) p
left join lateral (select * from attempts
                   where user_id = p.user_id and payment_id = p.id and number = p.attempt_count
                   limit 1) a on true,
lateral (
    select coalesce(sum(amount_cents) filter (where stands and kind = 'refund'), 0)::bigint
               as refunded_cents,
           coalesce(sum(amount_cents) filter (where stands and kind = 'reversal'), 0)::bigint
               as reversed_cents,
           coalesce(sum(amount_cents) filter (where state = 'warehoused'), 0)::bigint as waiting_cents,
           coalesce(sum(amount_cents) filter (where state = 'parked'), 0)::bigint as parked_cents,
           coalesce(sum(amount_cents) filter (where kind = 'reversal' and p.state in ('acknowledged', 'settled')
                                                and state in ('failed', 'returned')), 0)::bigint
               as unrecovered_cents
    from (select *, state not in ('cancelled', 'failed', 'returned', 'parked') as stands
          from payments where user_id = p.user_id and original_payment_id = p.id offset 0) going_back
) back,
lateral (
    select coalesce(sum(greatest(taken_cents, case stage when 'chargeback' then amount_cents end)),
                    0)::bigint as disputed_cents,
           bool_or(stage = 'chargeback') is true as has_open_chargeback
    from disputes where user_id = p.user_id and payment_id = p.id
) disputed;

-- name: going_back
select p.* from unnest($1::text[], $2::uuid[]) as key (user_id, id),
lateral (select * from payments where user_id = key.user_id and original_payment_id = key.id offset 0) p
order by p.capture_order;

-- name: sent_in_place_of
-- An entry this near a reversed one would have been refused as its repeat, but for the reversal.
with reversed as materialized (
    select o.*, reversal.at as reversed_at
    from unnest($2::uuid[], $3::timestamptz[]) as reversal (original_id, at),
    lateral (select * from payments where user_id = $1 and id = reversal.original_id limit 1) o
)
select again.* from batches b
join payments again on again.user_id = $1 and again.batch_id = b.id
join reversed o on (o.payment_method_id, o.direction) = (again.payment_method_id, again.direction)
where b.user_id = $1 and b.created_at >= (select min(reversed_at) from reversed)
  and again.kind = 'payment' and again.id <> o.id and again.captured_at >= o.reversed_at
  and abs(again.value_date - o.value_date) <= 5 and again.state not in ('cancelled', 'failed', 'returned')
limit 1;

-- name: entries_like
select p.* from unnest($2::bigint[]) as asked (amount_cents),
lateral (select * from payments
         where amount_cents = asked.amount_cents and value_date >= $4
           and (user_id = $1 and rail = 'ach' and kind = 'payment') is true offset 0) p
join payment_methods m on m.user_id = p.user_id and m.id = p.payment_method_id
where m.account_digest = any($3) and p.state not in ('cancelled', 'failed')
order by p.value_date desc, p.capture_order desc;
