-- name: get
select * from users where id = any($1);

-- name: lock
select * from users where id = $1 for no key update;

-- name: add
insert into users (
    id, time_zone, status, daily_limit_cents, card_customer, sealed_profile, muted, sends_daily,
    metadata)
select
    id, time_zone, status, daily_limit_cents, card_customer, sealed_profile, muted, sends_daily,
    metadata
from jsonb_populate_recordset(null::users, $1) on conflict do nothing;

-- name: save
update users
set time_zone = new.time_zone, status = new.status, daily_limit_cents = new.daily_limit_cents,
    card_customer = new.card_customer, sealed_profile = new.sealed_profile, muted = new.muted,
    sends_daily = new.sends_daily, metadata = new.metadata, erased_at = new.erased_at,
    company_ids = new.company_ids, may_originate_debits = new.may_originate_debits,
    exposure_limit_cents = new.exposure_limit_cents, approval_over_cents = new.approval_over_cents
from jsonb_populate_recordset(null::users, $1) new
where users.id = new.id;

-- name: add_profiles
update users set sealed_profile = new.sealed_profile
from jsonb_populate_recordset(null::users, $1) new
where users.id = new.id;

-- name: page
select * from users where id > $1 order by id limit $2;
