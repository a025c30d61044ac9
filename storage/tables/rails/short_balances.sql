-- name: available
select provider, available_cents from short_balances where available_cents is not null;

-- name: report
insert into short_balances as s (provider, available_cents, refusal) values ($1, $2, $3)
on conflict (provider) do update
set available_cents = excluded.available_cents, refusal = excluded.refusal,
    since = case when s.available_cents is null then excluded.since else s.since end;

-- name: set_available
update short_balances
set available_cents = $2, since = case when available_cents is null then business_now() else since end
where provider = $1;

-- name: end
update short_balances set available_cents = null
where provider = $1 and not exists (select from payments
                                    where state = 'warehoused' and reason = 'short_balance'
                                      and rail = any($2));

-- name: waiting
select * from payments
where state = 'warehoused' and reason = 'short_balance' and rail = any($1) and amount_cents <= $2
order by priority, capture_order, id limit $3;

-- name: waiting_rails
select distinct rail from payments where state = 'warehoused' and reason = 'short_balance';
