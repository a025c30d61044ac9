-- name: of_payments
select d.* from unnest($1::text[], $2::uuid[]) as key (user_id, id),
lateral (select * from disputes where user_id = key.user_id and payment_id = key.id offset 0) d
order by d.opened_at, d.id;

-- name: several
select d.* from unnest($1::text[], $2::text[]) as key (user_id, id),
lateral (select * from disputes where user_id = key.user_id and id = key.id limit 1) d;

-- name: open
select * from disputes where stage <> 'closed' and id > $1 order by id limit $2;

-- name: save
insert into disputes (
    user_id, payment_id, id, amount_cents, reason, status, stage, needs_response, evidence_due_at,
    taken_cents, opened_at, read_at)
select
    user_id, payment_id, id, amount_cents, reason, status, stage, needs_response, evidence_due_at,
    taken_cents, opened_at, read_at
from jsonb_populate_record(null::disputes, $1)
on conflict (user_id, payment_id, id) do update
set amount_cents = excluded.amount_cents, reason = excluded.reason, status = excluded.status,
    stage = excluded.stage, needs_response = excluded.needs_response,
    evidence_due_at = excluded.evidence_due_at, taken_cents = excluded.taken_cents,
    read_at = excluded.read_at;
