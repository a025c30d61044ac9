-- name: get
select * from payment_methods where user_id = $1 and id = $2;

-- name: page
select * from payment_methods
where user_id = $1 and status <> 'deleted' and ($2::uuid is null or id > $2)
order by id limit $3;

-- name: by_token
select * from payment_methods where token = any($1) and status <> 'deleted' for share;

-- name: has_customer
select exists (select from payment_methods where user_id = $1 and customer = $2);

-- name: add
insert into payment_methods (
    user_id, id, type, status, customer, token, last4, expires, brand, funding, sealed_name,
    sealed_holder, account_type, holder_type, mandate, verified_at, prenote_ref, debits_from,
    created_at, account_digest, blocked_reason, awaits_correction, provider, metadata)
select
    user_id, id, type, status, customer, token, last4, expires, brand, funding, sealed_name,
    sealed_holder, account_type, holder_type, mandate, verified_at, prenote_ref, debits_from,
    created_at, account_digest, blocked_reason, awaits_correction, provider, metadata
from jsonb_populate_recordset(null::payment_methods, $1);

-- name: lock
select * from payment_methods where user_id = $1 and id = $2 for no key update;

-- name: several
select m.* from unnest($1::text[], $2::uuid[]) as key (user_id, id),
lateral (select * from payment_methods where user_id = key.user_id and id = key.id limit 1) m;

-- name: by_prenote
select * from payment_methods where prenote_ref = $1;

-- name: any_bank_account
select exists (select from payment_methods where type = 'bank_account');

-- name: save
update payment_methods m
set status = new.status, token = new.token, last4 = new.last4, sealed_holder = new.sealed_holder,
    account_type = new.account_type, mandate = new.mandate, verified_at = new.verified_at,
    prenote_ref = new.prenote_ref, debits_from = new.debits_from,
    account_digest = new.account_digest, blocked_reason = new.blocked_reason,
    replaced_by = new.replaced_by, awaits_correction = new.awaits_correction,
    expires = new.expires, brand = new.brand, to_detach = new.to_detach,
    sealed_name = new.sealed_name, metadata = new.metadata, correction = new.correction
from jsonb_populate_record(null::payment_methods, $1) new
where m.user_id = new.user_id and m.id = new.id;

-- name: without_digest
select * from payment_methods
where type = 'bank_account' and account_digest is null
  and last4 between coalesce($1, '0000') and coalesce($1, '9999') and ($2::text is null or user_id = $2)
  and (last4, user_id, id) > ($4, $5, $6)
order by last4, user_id, id limit $3;

-- name: of_accounts
select * from payment_methods where user_id = $1 and account_digest = any($2);

-- name: set_digests
-- A row that is locked, or has been corrected meanwhile, is left for another time.
with free as (
    select m.user_id, m.id, new.digest
    from unnest($1::text[], $2::uuid[], $3::text[], $4::bytea[]) as new (user_id, id, token, digest)
    join payment_methods m using (user_id, id, token)
    where m.account_digest is null
    for no key update of m skip locked
)
update payment_methods m set account_digest = free.digest
from free where m.user_id = free.user_id and m.id = free.id;

-- name: parked_for_correction
select id, kind <> 'payment' as goes_back from payments
where user_id = $1 and payment_method_id = $2 and state = 'parked' and reason = 'awaiting_correction'
order by value_date, id;

-- name: any_account_with
select exists (select from payment_methods
               where type = 'bank_account' and status <> 'deleted' and provider = $1);

-- name: set_funding
update payment_methods set funding = $3 where user_id = $1 and id = $2;

-- name: cards_like
select * from payment_methods where user_id = $1 and type = 'card' and last4 = $2 and expires = $3
order by id;

-- name: to_detach
select * from payment_methods m
where to_detach and not exists (
    select from payments
    where user_id = m.user_id and payment_method_id = m.id
      and (state in ('released', 'submitted', 'acknowledged')) is true)
order by id limit $1;

-- name: has_core_account
select exists (select from payment_methods where user_id = $1 and type = 'core_account');

-- name: count_uses
select count(*) from (
    select id from schedules
    where user_id = $1 and $2 in (payment_method_id, core_account_id) and status = 'active'
    union
    select coalesce(schedule_id, id) from payments
    where user_id = $1 and $2 in (payment_method_id, core_account_id) and kind = 'payment'
      and state in ('warehoused', 'parked')
    limit $3) uses;
