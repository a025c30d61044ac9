-- Every per-user table has the user first in its key, so that the database can be split by user.
-- Columns named sealed_* hold ciphertext under keys that the database never sees.

---------------------------------------------------------------------------------------------------
-- The installation and its clock

create table installation (
    only_row boolean primary key default true check (only_row),
    id uuid not null default gen_random_uuid(),
    mode text not null check (mode in ('sandbox', 'live')),
    shards smallint not null check (shards > 0),
    sealed_key_check bytea not null,
    clock_offset_us bigint not null check (mode = 'sandbox' or clock_offset_us = 0),
    created_at timestamptz not null default now(),
    -- The restore guard has seen all that the provider made before this, by the provider's clock.
    compared_through timestamptz not null default now() - interval '1 day'
);

create function business_now() returns timestamptz language sql as $$
    select clock_timestamp() + clock_offset_us * interval '1 microsecond' from installation
$$;

create function shard_of(user_id text, shards integer) returns smallint
language sql immutable as $$
    select (('x' || left(encode(sha256(convert_to(user_id, 'UTF8')), 'hex'), 7))::bit(28)::integer
            % shards)::smallint
$$;

create function current_actor() returns text language sql stable as $$
    select coalesce(nullif(current_setting('duly.actor', true), ''), 'sql:' || session_user)
$$;

create function refuse() returns trigger language plpgsql as $$
begin
    raise exception '% on % refused: %', tg_op, tg_table_name, tg_argv[0]
        using errcode = 'integrity_constraint_violation';
end $$;

create trigger stamped before update on installation for each row
    when ((old.id, old.mode) <> (new.id, new.mode))
    execute function refuse('the id and the mode are set for good');
create trigger kept before delete or truncate on installation
    execute function refuse('the id and the mode are set for good');

---------------------------------------------------------------------------------------------------
-- Coordination. All times here are real, never the sandbox's.

create table processes (
    name text primary key,
    pinned_shard smallint,
    expires_at timestamptz not null
);

create table leases (
    shard smallint primary key,
    owner text,
    epoch bigint not null default 0,
    acquired_at timestamptz,
    expires_at timestamptz not null default '-infinity',
    -- As part of a key, a new epoch waits for claims (FOR KEY SHARE) and a renewal does not.
    unique (shard, epoch)
);

-- The next free instant in each provider endpoint's rate limit, shared by all processes.
create unlogged table request_turns (
    endpoint text primary key,
    next_at timestamptz not null
);

---------------------------------------------------------------------------------------------------
-- Users, methods and schedules

create table users (
    id text primary key,
    time_zone text not null,
    status text not null check (status in ('active', 'frozen', 'closed')),
    daily_limit_cents bigint check (daily_limit_cents >= 0),
    card_customer text,
    sealed_profile bytea
);

create table payment_methods (
    user_id text not null references users,
    id uuid not null,
    type text not null check (type in ('card')),
    status text not null check (status in ('active', 'deleted')),
    customer text not null,
    token text not null,
    last4 text not null check (last4 ~ '^[0-9]{4}$'),
    expires date not null,
    brand text,
    funding text,
    sealed_name bytea,
    created_at timestamptz not null,
    primary key (user_id, id)
);
create unique index payment_methods_token on payment_methods (token) where status = 'active';

create sequence capture_order;

create table schedules (
    user_id text not null references users,
    id uuid not null,
    name text not null,
    status text not null check (status in ('active', 'finished', 'closed')),
    -- Apart from the status, so that a pause outlasts a series that runs out and is extended.
    paused boolean not null,
    paused_until date check (paused_until is null or paused),
    merchant text not null,
    reference text,
    payment_method_id uuid not null,
    amount_cents bigint not null check (amount_cents > 0),
    rail text not null,
    direction text not null,
    convention text not null,
    priority smallint not null,
    time_of_day time not null,
    time_zone text not null,
    series jsonb not null,
    -- Every due date before this one is dealt with. While open, this one has a waiting payment.
    next_due date not null,
    captured_at timestamptz not null,
    capture_order bigint not null,
    sealed_import_digest bytea,
    request_digest bytea,
    primary key (user_id, id),
    foreign key (user_id, payment_method_id) references payment_methods
);
create unique index schedules_open_name on schedules (user_id, name) where status = 'active';

create trigger kept before delete or truncate on schedules
    execute function refuse('a schedule is closed, never deleted');
create trigger closed_for_good before update on schedules for each row
    when (old.status = 'closed' and new.status <> 'closed')
    execute function refuse('a closed schedule stays closed');

create table changes (
    user_id text not null,
    subject text not null,
    subject_id text not null,
    number bigint generated always as identity,
    at timestamptz not null default business_now(),
    actor text not null default current_actor(),
    -- The columns that changed, with their new values. A sealed one is named but not copied.
    changed jsonb not null,
    primary key (user_id, subject, subject_id, number)
);

create function record_change() returns trigger language plpgsql as $$
declare
    was jsonb := coalesce(to_jsonb(old), '{}');
    becomes jsonb := to_jsonb(new) - 'next_due';
begin
    insert into changes (user_id, subject, subject_id, changed)
    select coalesce(becomes ->> 'user_id', becomes ->> 'id'), tg_table_name, becomes ->> 'id',
           jsonb_object_agg(key, case when key like 'sealed%' then 'true' else value end)
    from jsonb_each(becomes - 'id' - 'user_id')
    where value <> coalesce(was -> key, 'null')
    having count(*) > 0;
    return null;
end $$;

create trigger recorded after insert or update on users
    for each row execute function record_change();
create trigger recorded after insert or update on payment_methods
    for each row execute function record_change();
create trigger created after insert on schedules
    for each row execute function record_change();
create trigger recorded after update on schedules for each row
    when (to_jsonb(old) - 'next_due' <> to_jsonb(new) - 'next_due')
    execute function record_change();

---------------------------------------------------------------------------------------------------
-- Payments

create table payments (
    user_id text not null references users,
    id uuid not null,
    shard smallint not null,
    -- No foreign key, and the method may be null: a payment adopted after a restore can belong
    -- to a schedule or a card that the backup never held.
    schedule_id uuid,
    payment_method_id uuid,
    merchant text not null,
    reference text,
    amount_cents bigint not null check (amount_cents > 0),
    rail text not null check (rail in ('card')),
    direction text not null check (direction in ('debit', 'credit')),
    priority smallint not null check (priority between 1 and 9),
    state text not null,
    reason text,
    due_date date not null,
    value_date date not null,
    business_date date,
    settlement_date date,
    captured_at timestamptz not null,
    captured_zone text not null,
    capture_order bigint not null,
    release_after timestamptz,
    release_at timestamptz not null check (release_at >= release_after),
    -- When the reconciler looks next. Null is as soon as no task is working on it.
    check_at timestamptz,
    attempt_count smallint not null default 0,
    receipt_number text,
    -- The fields set on this payment alone, which edits of its schedule leave as they are.
    amended text[] not null default '{}',
    request_digest bytea,
    version integer not null default 1,
    primary key (user_id, id),
    foreign key (user_id, payment_method_id) references payment_methods,
    constraint settled_has_receipt
        check (state <> 'settled' or (receipt_number is not null and settlement_date is not null))
);
create unique index payments_occurrence on payments (user_id, schedule_id, due_date)
    where schedule_id is not null;
create unique index payments_receipt on payments (receipt_number) where receipt_number is not null;
create index payments_by_value_date on payments (user_id, value_date, id);
create index payments_by_business_date on payments (user_id, business_date)
    where business_date is not null;
-- These three hold live rows only, so finished payments never slow the payment path.
create index payments_warehoused on payments (shard, priority, release_at, capture_order)
    where state = 'warehoused';
create index payments_in_flight on payments (shard, check_at)
    where state in ('released', 'submitted', 'acknowledged');
create index payments_parked on payments (id) where state = 'parked';

create function is_legal_move(was text, becomes text) returns boolean language sql immutable as $$
    select (was, becomes) in (
        ('warehoused', 'released'), ('warehoused', 'cancelled'), ('warehoused', 'parked'),
        ('parked', 'warehoused'), ('parked', 'cancelled'),
        ('released', 'submitted'), ('released', 'warehoused'), ('released', 'parked'),
        ('released', 'failed'),
        ('submitted', 'acknowledged'), ('submitted', 'settled'), ('submitted', 'failed'),
        ('acknowledged', 'settled'), ('acknowledged', 'failed'), ('acknowledged', 'returned'),
        ('settled', 'returned'),
        ('failed', 'warehoused'), ('returned', 'warehoused'))
$$;

create function check_payment_update() returns trigger language plpgsql as $$
declare
    fault text := case
        when old.state <> new.state and not is_legal_move(old.state, new.state)
            then format('cannot move from %s to %s', old.state, new.state)
        when (old.user_id, old.id, old.schedule_id, old.due_date)
             is distinct from (new.user_id, new.id, new.schedule_id, new.due_date)
            then 'cannot change its identity'
        when old.attempt_count > 0 and old.amount_cents <> new.amount_cents
            then 'cannot change its amount once it has been released'
        when (old.state = 'warehoused' and new.state = 'released')
             <> (new.attempt_count > old.attempt_count) or new.attempt_count < old.attempt_count
            then 'gains an attempt when it is released, and at no other time'
        when old.receipt_number is not null and old.receipt_number is distinct from new.receipt_number
            then 'cannot change its receipt number'
    end;
begin
    if fault is not null then
        raise exception 'payment % %', old.id, fault using errcode = 'check_violation';
    end if;
    new.version := old.version + 1;
    return new;
end $$;

create trigger legal_move before update on payments
    for each row execute function check_payment_update();
create trigger born_warehoused before insert on payments for each row
    when (new.state <> 'warehoused' or new.attempt_count <> 0)
    execute function refuse('a payment starts warehoused');
create trigger replanned_only before delete on payments for each row
    when (old.state <> 'warehoused' or old.attempt_count > 0 or old.schedule_id is null)
    execute function refuse('only a planned payment that was never claimed can be re-planned');
create trigger kept before truncate on payments execute function refuse('payments are kept');

-- No foreign key: the history of a re-planned payment outlives its row.
create table payment_history (
    user_id text not null,
    payment_id uuid not null,
    number bigint generated always as identity,
    at timestamptz not null default business_now(),
    actor text not null default current_actor(),
    from_state text,
    to_state text,
    reason text,
    amount_cents bigint not null,
    value_date date not null,
    payment_method_id uuid,
    primary key (user_id, payment_id, number)
);

create function record_payment_history() returns trigger language plpgsql as $$
declare
    payment payments := coalesce(new, old);
begin
    insert into payment_history (user_id, payment_id, from_state, to_state, reason, amount_cents,
                                 value_date, payment_method_id)
    values (payment.user_id, payment.id, old.state, new.state,
            case when tg_op = 'DELETE' then 'replanned'
                 when old.state = new.state then coalesce(new.reason, 'changed')
                 else new.reason end,
            payment.amount_cents, payment.value_date, payment.payment_method_id);
    return null;
end $$;

create trigger born_or_replanned after insert or delete on payments
    for each row execute function record_payment_history();
create trigger moved after update on payments for each row
    when ((old.state, old.amount_cents, old.value_date, old.release_at, old.payment_method_id)
          is distinct from
          (new.state, new.amount_cents, new.value_date, new.release_at, new.payment_method_id))
    execute function record_payment_history();

create table attempts (
    user_id text not null,
    payment_id uuid not null,
    number smallint not null,
    payment_method_id uuid,
    request jsonb not null,
    claimed_at timestamptz not null,
    epoch bigint,
    provider_ref text,
    submitted_at timestamptz,
    -- The state that it left the payment in, once that is known.
    outcome text check (outcome in ('settled', 'failed', 'parked')),
    reason text,
    retryable boolean not null default true,
    finished_at timestamptz,
    -- How many idempotency keys have been spent on replies that the provider would replay.
    key_generation integer not null default 0,
    checks integer not null default 0,
    primary key (user_id, payment_id, number),
    foreign key (user_id, payment_id) references payments
);

create trigger frozen before update on attempts for each row
    when (old.outcome is not null or old.request <> new.request
          or (old.provider_ref is not null and old.provider_ref is distinct from new.provider_ref))
    execute function refuse('a request, a provider''s id and an outcome are each written once');

-- What the alerts and the audit both look for. Each reads live rows only.
create view unknown_payments as
select p.*, a.claimed_at
from payments p
join attempts a on a.user_id = p.user_id and a.payment_id = p.id and a.number = p.attempt_count
where p.state in ('released', 'submitted', 'acknowledged')
  and a.claimed_at < (select business_now())
      - case p.state when 'acknowledged' then interval '24 hours' else interval '15 minutes' end;

create view overdue_payments as
select p.*
from leases, generate_series(1, 9) as levels (priority),
lateral (select * from payments
         where state = 'warehoused' and shard = leases.shard and priority = levels.priority::smallint
           and release_at < (select business_now()) - interval '1 hour' offset 0) p
where p.value_date < ((select business_now()) at time zone p.captured_zone)::date;

create table outbox (
    user_id text not null,
    payment_id uuid not null,
    id uuid not null,
    kind text not null,
    facts jsonb not null,
    created_at timestamptz not null default business_now(),
    primary key (user_id, payment_id, id)
);

create trigger append_only before update or delete or truncate on payment_history
    execute function refuse('history is append-only');
create trigger append_only before update or delete or truncate on changes
    execute function refuse('history is append-only');
create trigger kept before delete or truncate on attempts
    execute function refuse('attempts are kept');

---------------------------------------------------------------------------------------------------
-- The restore guard

create table holds (
    id bigint generated always as identity primary key,
    placed_at timestamptz not null default business_now(),
    lifted_at timestamptz,
    lifted_by text,
    lifted_because text
);
create unique index holds_in_force on holds ((true)) where lifted_at is null;

-- Charges that the provider has for this installation, with no record here of their sending.
create table strays (
    user_id text not null,
    provider_ref text not null,
    payment_id uuid not null,
    amount_cents bigint not null,
    -- A withdrawn one moved no money. An unmatched one did, and waits for an operator.
    outcome text not null check (outcome in ('adopted', 'withdrawn', 'unmatched')),
    found_at timestamptz not null default business_now(),
    resolved_at timestamptz,
    resolved_by text,
    resolution text,
    primary key (user_id, provider_ref)
);

---------------------------------------------------------------------------------------------------
-- Replies to requests that carried an Idempotency-Key

create table api_replies (
    user_id text not null,
    key_digest bytea not null,
    sealed_reply bytea not null,
    created_at timestamptz not null default now(),
    primary key (user_id, key_digest)
);
create index api_replies_by_age on api_replies (created_at);
