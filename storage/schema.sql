-- The whole schema, for people to read. Duly never runs this file: it applies `migrations/`, and a
-- test checks that they produce exactly this, down to the order of the columns.
--
-- Every per-user table has the user first in its key, so that the database can be split by user.
-- Columns named sealed_* hold ciphertext under keys that the database never sees.

---------------------------------------------------------------------------------------------------
-- The installation and its clock

create table migrations (
    name text primary key,
    applied_at timestamptz not null default now()
);

create table installation (
    only_row boolean primary key default true check (only_row),
    id uuid not null default gen_random_uuid(),
    mode text not null check (mode in ('sandbox', 'live')),
    shards smallint not null check (shards > 0),
    -- For digests that are part of ids, and so must outlast any change of encryption key.
    sealed_blinding_key bytea not null,
    clock_offset_us bigint not null check (mode = 'sandbox' or clock_offset_us = 0),
    created_at timestamptz not null default now(),
    started_at timestamptz not null, -- the same moment, on the business clock
    -- Changes with any calendar or sanctions list, so that each process knows when to reload them.
    reference_stamp uuid not null default gen_random_uuid()
);

-- The fingerprint of each key that anything may still be encrypted under.
create table sealing_keys (fingerprint bytea primary key);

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
-- Coordination. Leases and rate limits keep real time, never the sandbox's.

create table processes (
    name text primary key,
    pinned_shard smallint,
    keys bytea[] not null, -- fingerprints, of the one that it encrypts with first
    figures jsonb not null, -- the statistics of its wheel and its actors
    expires_at timestamptz not null,
    -- The first version does not fill this in, and so cannot join or take a lease.
    program text not null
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

-- Work that one process does for all: each rail's day, the bank's files and events, and housekeeping.
create table jobs (
    name text primary key,
    owner text,
    epoch bigint not null default 0,
    acquired_at timestamptz,
    expires_at timestamptz not null default '-infinity',
    next_step_at timestamptz not null default '1970-01-01Z', -- on the business clock
    unique (name, epoch)
);
insert into jobs (name) values ('card'), ('ach'), ('wire'), ('instant'), ('bank_events'),
                                 ('housekeeping'), ('reminders');

-- How far a provider's lists have been read, by its own clock, or how far ahead Duly has looked.
-- `intent_audited_from` is when a database of the first version was upgraded.
create table watermarks (
    name text primary key,
    at timestamptz not null
);

-- The next free instant in each provider endpoint's rate limit, shared by all processes. For a list
-- that the restore guard reads, it is when any process last began to.
create unlogged table rate_limits (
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
    sealed_profile bytea,
    muted text[] not null, -- the kinds of notice that they do not want
    sends_daily boolean not null default false, -- so one day's Nacha file may look like the last
    metadata jsonb not null default '{}',
    erased_at timestamptz,
    -- What they may do as an originator.
    company_ids text[] not null default '{}',
    may_originate_debits boolean not null default false,
    exposure_limit_cents bigint check (exposure_limit_cents >= 0),
    approval_over_cents bigint check (approval_over_cents >= 0)
);
create index users_by_company_id on users using gin (company_ids) where company_ids <> '{}';
create index users_who_approve on users (id) where approval_over_cents is not null;

-- Keyed digests of the words of each user's name, email and phone number, by which staff find them.
create table user_terms (
    term bytea not null,
    user_id text not null,
    primary key (term, user_id)
);
create index user_terms_by_user on user_terms (user_id);
-- The users from before that table. Only a process that has the keys can work out their terms.
create table users_without_terms (id text primary key);
create index users_in_any_case on users (lower(id));

create function is_reason(reason text) returns boolean language sql immutable as $$
    select reason in (
        -- Duly's own.
        'account_trouble', 'adopted', 'amount_lowered', 'authenticating', 'awaiting_balance',
        'awaiting_correction', 'awaiting_funds', 'bill_corrected', 'calendar_changed', 'cancelled',
        'daily_limit', 'deposit_loop', 'error', 'first_leg_returned', 'held_for_next_window',
        'mandate_expired', 'mandate_revoked', 'method_blocked', 'method_deleted', 'missed_window',
        'never_sent', 'not_funded', 'not_verified', 'nothing_left', 'nothing_owed', 'operator',
        'over_cap', 'over_daily_limit', 'over_mandate', 'over_rail_limit', 'paid_elsewhere', 'paused',
        'possible_duplicate', 'prenote', 'rail_not_served', 'reference_too_long', 'refused',
        'rejected', 'retry', 'return_period', 'review', 'schedule_closed', 'schedule_ended',
        'schedule_paused', 'schedule_replaced', 'sec_code_not_served', 'short_balance', 'skipped',
        'stale_balance', 'too_late', 'too_late_to_reverse', 'user_closed', 'user_frozen',
        'awaiting_approval', 'awaiting_core', 'awaiting_deposit', 'core_refused', 'not_approved',
        'over_exposure_limit',
        -- A decline's, a return's or a dispute's.
        'account_closed', 'account_frozen', 'authentication_required', 'authorization_revoked',
        'card_details', 'card_expired', 'deceased', 'declined', 'disputed', 'duplicate',
        'insufficient_funds', 'invalid_account', 'invalid_bank', 'invalid_card', 'no_account',
        'not_a_transaction_account', 'outside_terms', 'over_limit', 'payment_stopped',
        'questionable', 'returned', 'unauthorized', 'uncollected_funds')
$$;

create table payment_methods (
    user_id text not null references users,
    id uuid not null,
    type text not null check (type in ('card', 'bank_account', 'core_account')),
    status text not null check (status in ('active', 'blocked', 'deleted')),
    customer text,
    token text not null,
    last4 text not null check (last4 ~ '^[0-9]{4}$'),
    expires date check ((type = 'card') = (expires is not null and customer is not null)),
    brand text,
    funding text,
    sealed_name bytea,
    -- Only an account has these.
    sealed_holder bytea constraint has_its_holder -- unless its user has been erased
        check (sealed_holder is null and (type = 'card' or status = 'deleted')
               or sealed_holder is not null and type <> 'card'),
    account_type text,
    holder_type text,
    mandate jsonb,
    verified_at timestamptz,
    prenote_ref text,
    debits_from date,
    created_at timestamptz not null,
    account_digest bytea, -- a keyed digest of an account's routing and account numbers
    blocked_reason text check (is_reason(blocked_reason)), -- of the decline or the return that blocked it
    replaced_by uuid,
    awaits_correction boolean not null default false, -- the bank's correction was not clear
    provider text not null, -- that made its token
    to_detach boolean not null default false, -- it is deleted here, and not yet at its provider
    metadata jsonb not null default '{}',
    correction jsonb, -- its latest notification of change
    primary key (user_id, id)
);
create unique index payment_methods_token on payment_methods (token) where status <> 'deleted';
create index payment_methods_accounts on payment_methods (created_at) where type = 'bank_account';
create index payment_methods_by_provider on payment_methods (provider)
    where type = 'bank_account' and status <> 'deleted';
create index payment_methods_by_expiry on payment_methods (expires, id)
    where type = 'card' and status = 'active';
create index payment_methods_in_core on payment_methods (id)
    where type = 'core_account' and status <> 'deleted';
create index payment_methods_to_detach on payment_methods (id) where to_detach;
create index payment_methods_prenote on payment_methods (prenote_ref) where prenote_ref is not null;
create index payment_methods_by_account on payment_methods (account_digest, user_id, id)
    where account_digest is not null;
-- A digest needs keys that the database never sees, so the daemons fill in those that are missing.
create index payment_methods_without_digest on payment_methods (last4, user_id)
    where type = 'bank_account' and account_digest is null;

-- A return blocks an account by its number, whichever method holds it.
-- An account can be held by several users, so this is not keyed by one.
create table account_blocks (
    subject text not null, -- the bank's id of the entry that came back
    reason text not null check (is_reason(reason)),
    user_id text not null,
    payment_method_id uuid,
    last4 text,
    account_digest bytea, -- null until a daemon has looked up the account's numbers
    returned_at timestamptz not null,
    identified_at timestamptz check ((identified_at is null) = (account_digest is null)),
    primary key (subject, reason)
);
create index account_blocks_by_account on account_blocks (account_digest);
create index account_blocks_by_user on account_blocks (user_id, last4);
create index account_blocks_by_time on account_blocks (identified_at);

-- A notification of change corrects an account for all of its user's methods, present and future.
create table account_corrections (
    user_id text not null,
    old_digest bytea not null,
    payment_method_id uuid not null, -- that has the right numbers
    new_type text, -- if the bank has corrected the account's type
    watched_from timestamptz not null, -- the daemons look for outdated methods for a day from then
    primary key (user_id, old_digest)
);
create index account_corrections_by_time on account_corrections (watched_from);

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
    amount_cents bigint not null check (amount_cents > 0), -- where it varies, its cap
    varies boolean not null,
    line_items jsonb not null,
    funding jsonb,
    rail text not null,
    direction text not null,
    convention text not null,
    same_day boolean not null,
    window_name text,
    payroll boolean not null,
    priority smallint not null,
    time_of_day time not null,
    time_zone text not null,
    series jsonb not null,
    -- Every due date before this one is dealt with. While open, this one has a waiting payment.
    next_due date not null,
    -- A schedule with a trigger has no dates: events make its payments.
    trigger jsonb constraint schedules_check2 check (trigger is not null or not varies),
    watches text generated always as (
        (trigger ->> 'type') || ':' ||
        coalesce(trigger ->> 'account', trigger ->> 'schedule_id', trigger ->> 'payment_id')) stored,
    fired_on date,
    disarmed boolean not null,
    bill_expected_at timestamptz,
    bill_missing boolean not null,
    captured_at timestamptz not null,
    retimed_at timestamptz, -- its last edit of dates or times
    capture_order bigint not null,
    sealed_import_digest bytea,
    request_digest bytea,
    retry boolean not null default true, -- whether a soft decline is tried again
    payer_may_edit boolean not null default false,
    -- Null if it has been paused since it was made.
    paused_at timestamptz constraint schedules_check3 check (paused or paused_at is null),
    paused_by_payer boolean not null default false,
    -- What it still pays on the due dates before a change of amount takes effect.
    earlier_amounts jsonb not null default '[]',
    shortfall_cents bigint not null default 0, -- by which bills were raised too late to be paid
    in_a_loop boolean not null default false, -- its deposits seem to be Duly's own payments
    metadata jsonb not null default '{}',
    purpose text check (purpose in ('bill_payment', 'purchase')),
    sealed_remittance bytea,
    total_cents bigint check (total_cents > 0), -- at which it stops
    planned_cents bigint not null default 0, -- with a total, what its payments count towards that
    core_account_id uuid,
    primary key (user_id, id),
    foreign key (user_id, payment_method_id) references payment_methods
);
create index schedules_by_id on schedules (id);
create unique index schedules_open_name on schedules (user_id, name) where status = 'active';
-- An import refuses a name that differs from an open schedule's only in capitals.
create index schedules_open_name_in_lower_case on schedules (user_id, lower(name))
    where status = 'active';
create index schedules_watching on schedules (user_id, watches)
    where status = 'active' and watches is not null;
create index schedules_expecting on schedules (bill_expected_at)
    where status = 'active' and bill_expected_at is not null;
create index schedules_bill_missing on schedules (id) where status = 'active' and bill_missing;
create index schedules_in_a_loop on schedules (id) where status = 'active' and in_a_loop;
create index schedules_short on schedules (id) where status = 'active' and shortfall_cents > 0;
create index schedules_once_watching on schedules (user_id, watches, captured_at)
    where status = 'closed' and watches is not null;

-- One date a month is over three weeks from the next, so a forecast need not read most schedules.
create function may_repeat_within_three_weeks(series jsonb, retimed_at timestamptz) returns boolean
language sql immutable as $$
    select series -> 'repeat' <> 'null' and (retimed_at is not null or (series @@ '
        $.repeat.every == "month" && $.kept.size() == 0
        && $.repeat.days.size() <= 1 && $.repeat.weekdays.size() <= 1
        && $.repeat.business_days.size() <= 1 && ($.repeat.weekdays == null || $.repeat.nth != null)'
    ) is not true)
$$;
create index schedules_repeating_often on schedules (user_id, id)
    where status = 'active' and trigger is null and may_repeat_within_three_weeks(series, retimed_at);

create trigger kept before delete or truncate on schedules
    execute function refuse('a schedule is closed, never deleted');
create trigger closed_for_good before update on schedules for each row
    when (old.status = 'closed' and new.status <> 'closed')
    execute function refuse('a closed schedule stays closed');
-- A leg can only follow what was there before it, and for good. So no chain can loop.
create trigger watches_for_good after update on schedules for each row
    when (old.watches is distinct from new.watches)
    execute function refuse('what a schedule watches is set for good');

-- It numbers the rows of `changes` and of `payment_history`, in one order.
create sequence history_number;

create table changes (
    user_id text not null,
    subject text not null,
    subject_id text not null,
    number bigint not null default nextval('history_number'),
    at timestamptz not null default business_now(),
    actor text not null default current_actor(),
    -- The columns that changed, with their new values. One that an erasure clears is named but not copied.
    changed jsonb not null,
    is_creation boolean not null default false,
    written_in xid8 default pg_current_xact_id(), -- null if it is older than the feed
    primary key (user_id, subject, subject_id, number)
);
create index changes_by_transaction on changes (written_in) where written_in is not null;

-- The value that a column had at an instant, and since when. There is no row if it never had one.
create function recorded_value(of_user text, of_subject text, of_id text, column_name text,
                               instant timestamptz)
returns table (value jsonb, since timestamptz) language sql stable as $$
    select changed -> column_name, at from changes
    where user_id = of_user and subject = of_subject and subject_id = of_id
      and changed ? column_name and at <= instant
    order by number desc limit 1
$$;

create function changed_columns(was jsonb, becomes jsonb) returns table (changed jsonb)
language sql stable as $$
    select jsonb_object_agg(key, case when key like 'sealed%' or key like '%digest'
                                           or key in ('metadata', 'stated_reason') then 'true' else value end)
    from jsonb_each(becomes)
    where value <> coalesce(was -> key, 'null') and key not in ('id', 'user_id', 'next_due', 'planned_cents', 'read_at')
    having count(*) > 0
$$;

create function record_creations() returns trigger language plpgsql as $$
begin
    insert into changes (user_id, subject, subject_id, at, actor, changed, is_creation)
    select coalesce(whole ->> 'user_id', whole ->> 'id'), tg_table_name, whole ->> 'id',
           (select business_now()), (select current_actor()), changed, true
    from (select to_jsonb(created) as whole from created offset 0) each,
         changed_columns('{"metadata": {}}', whole);
    return null;
end $$;

-- On a partitioned table, the trigger's argument is the table's name.
create function record_change() returns trigger language plpgsql as $$
declare
    whole jsonb := to_jsonb(new);
begin
    insert into changes (user_id, subject, subject_id, changed)
    select coalesce(whole ->> 'user_id', whole ->> 'id'), coalesce(tg_argv[0], tg_table_name),
           whole ->> 'id', changed
    from changed_columns(to_jsonb(old), whole);
    return null;
end $$;

create trigger created after insert on users
    referencing new table as created execute function record_creations();
create trigger created after insert on payment_methods
    referencing new table as created execute function record_creations();
create trigger created after insert on schedules
    referencing new table as created execute function record_creations();
create trigger recorded after update on users for each row execute function record_change();
create trigger recorded after update on payment_methods for each row execute function record_change();

create function differs_but_for_next_due(was schedules, becomes schedules) returns boolean
language plpgsql immutable as $$
begin
    was.next_due := becomes.next_due;
    return was is distinct from becomes;
end $$;
create trigger recorded after update on schedules for each row
    when (differs_but_for_next_due(old, new)) execute function record_change();

---------------------------------------------------------------------------------------------------
-- Payments

-- The payments of one Nacha file that was imported, or the reversals of such a batch.
create table batches (
    user_id text not null references users,
    id uuid not null,
    created_at timestamptz not null,
    created_by text not null default current_actor(),
    company_name text not null,
    value_date date not null, -- the earliest
    entries integer not null,
    debit_cents bigint not null,
    credit_cents bigint not null,
    given_date date, -- in place of the file's own
    file_id text, -- the creation date, time and modifier in its file's header
    last_stated_date date, -- the latest effective date in its file
    terms_digest bytea, -- of its entries with their names, descriptions and funding
    replaces uuid, -- the batch that was cancelled to make way for it
    reverses uuid,
    metadata jsonb not null default '{}',
    cancelled_at timestamptz,
    primary key (user_id, id)
);
create index batches_by_file_id on batches (user_id, file_id) where file_id is not null;
create index batches_by_replaced on batches (user_id, replaces) where replaces is not null;
create index batches_in_order on batches (user_id, created_at, id);
create index batches_by_id on batches (id);
create index batches_by_time on batches (created_at, id);

create trigger created after insert on batches
    referencing new table as created execute function record_creations();
create trigger recorded after update on batches for each row execute function record_change();

create table payments (
    user_id text not null references users,
    id uuid not null,
    shard smallint not null,
    -- No foreign key, and the method may be null: a payment adopted after a restore can belong
    -- to a schedule or a card that the backup never held.
    schedule_id uuid,
    payment_method_id uuid,
    cause text, -- the event or the first leg that made it
    first_leg_id uuid,
    -- What it keeps of the Nacha file that it came in.
    batch_id uuid,
    company jsonb,
    sealed_addenda bytea,
    merchant text not null,
    reference text,
    amount_cents bigint not null check (amount_cents > 0),
    line_items jsonb not null,
    funding jsonb,
    agreed_cents bigint, -- what its payer has allowed for this one, whatever its schedule's cap
    dismissed boolean not null default false, -- so that only a retry by name tries it again
    funds_deadline timestamptz,
    awaiting_funds boolean not null,
    rail text not null check (rail in ('card', 'ach', 'wire', 'instant', 'book')),
    direction text not null check (direction in ('debit', 'credit')),
    priority smallint not null check (priority between 1 and 9),
    payroll boolean not null,
    state text not null
        check (state in ('warehoused', 'parked', 'cancelled', 'released', 'submitted', 'acknowledged',
                         'settled', 'failed', 'returned')),
    reason text check (is_reason(reason)),
    due_date date not null,
    value_date date not null,
    business_date date,
    settlement_date date,
    -- When it is wanted, and the window and calendar that this came to.
    timing jsonb not null,
    window_date date,
    window_name text,
    calendar_version integer,
    -- The day in New York on which it counted against its user's daily limit.
    released_on date,
    captured_at timestamptz not null,
    captured_zone text not null,
    capture_order bigint not null,
    release_after timestamptz,
    release_at timestamptz not null check (release_at >= release_after),
    -- When recovery looks at it next. Null is as soon as no task is working on it.
    check_at timestamptz,
    attempt_count smallint not null default 0,
    receipt_number text,
    -- The fields set on this payment alone, which edits of its schedule leave as they are.
    amended text[] not null default '{}',
    request_digest bytea,
    version integer not null default 1,
    archived boolean not null default false,
    exceeds_bill boolean not null default false, -- it was tried for more than its bill now asks
    retry boolean not null default true, -- whether a soft decline is tried again
    payer_may_edit boolean not null default false,
    kind text not null default 'payment' check (kind in ('payment', 'refund', 'reversal')),
    -- No foreign key: after a restore, a refund can be adopted before its original.
    original_payment_id uuid,
    stated_reason text, -- why a refund or a reversal was asked for
    -- Its attempts that met trouble with the operator's own account, and so were no tries of its method.
    put_backs smallint not null default 0,
    metadata jsonb not null default '{}',
    purpose text check (purpose in ('bill_payment', 'purchase')),
    sealed_remittance bytea,
    -- That a credit is paid from, or a debit is paid into. No foreign key: a restore may lose it.
    core_account_id uuid,
    is_funded boolean not null default false, -- its money is in the core's suspense account
    foreign key (user_id, payment_method_id) references payment_methods,
    constraint goes_back_on_an_original check ((kind = 'payment') = (original_payment_id is null)),
    constraint settled_has_receipt
        check (state <> 'settled' or (receipt_number is not null and settlement_date is not null))
) partition by list (archived);

-- Every move leaves dead index entries, and vacuum reads a table's whole indexes to clear them. So
-- what has long finished is kept apart. That changes nothing else: it can still be returned and
-- tried again where it is.
create table recent_payments partition of payments (primary key (user_id, id)) for values in (false)
    with (autovacuum_vacuum_scale_factor = 0.1);
create table archived_payments partition of payments (primary key (user_id, id)) for values in (true);

-- A key holds within a partition, and this holds across them. An insert that races a move waits for
-- it at the key, and so is checked after it.
create function check_one_payment() returns trigger language plpgsql as $$
declare
    copies bigint := (select count(*) from payments
                      where user_id = coalesce(new.user_id, old.user_id) and id = coalesce(new.id, old.id));
begin
    if copies > 1 then
        raise exception 'payment % cannot exist twice', new.id using errcode = 'unique_violation';
    elsif copies = 0 then
        raise exception 'payment % cannot be deleted: only a plan that was never claimed can', old.id
            using errcode = 'integrity_constraint_violation';
    end if;
    return null;
end $$;

create trigger exists_once after insert on payments for each row execute function check_one_payment();
create trigger replanned_only after delete on payments for each row
    when (old.state <> 'warehoused' or old.attempt_count > 0 or old.schedule_id is null)
    execute function check_one_payment();

create unique index payments_occurrence on payments (user_id, schedule_id, due_date, cause, archived)
    nulls not distinct where schedule_id is not null;
create unique index payments_receipt on payments (receipt_number, archived)
    where receipt_number is not null;
create index payments_by_value_date on payments (user_id, value_date, id);
create index payments_by_batch on payments (user_id, batch_id, capture_order)
    where batch_id is not null;
create index payments_by_original on payments (user_id, original_payment_id)
    where original_payment_id is not null;
-- Across users: for staff and the service, and to find a file that comes again under the wrong one.
create index payments_by_id on payments (id);
create index payments_by_amount on payments (amount_cents, value_date);
create index payments_in_order on payments (value_date, captured_at, id);
create index payments_by_due_date on payments (due_date, value_date, captured_at, id)
    where due_date <> value_date;
create index payments_by_reference on payments (upper(reference), value_date, captured_at, id)
    where reference is not null;
create index payments_released_on on payments (user_id, released_on) where released_on is not null;
-- These hold live rows only, so finished payments never slow the payment path.
create index payments_warehoused
    on payments (shard, priority, rail, release_at, capture_order) where state = 'warehoused';
create index payments_by_window on payments (rail, window_date, window_name, amount_cents, id)
    where state = 'warehoused' and window_date is not null;
create index payments_queued_by_window
    on payments (rail, window_date, window_name, shard, priority, release_at, capture_order)
    where state = 'warehoused' and window_date is not null;
create index payments_queued_without_window on payments (shard, priority, release_at, capture_order)
    where state = 'warehoused' and window_date is null and rail in ('ach', 'wire');
create index payments_in_flight on payments (shard, check_at)
    where state in ('released', 'submitted', 'acknowledged');
-- With IS TRUE, a query that is meant for this one cannot be given the one above.
create index payments_in_flight_by_day on payments (rail, state, coalesce(window_date, business_date))
    where (state in ('released', 'submitted', 'acknowledged')) is true;
create index payments_next_of_schedules on payments (due_date)
    where state = 'warehoused' and schedule_id is not null and cause is null and attempt_count = 0;
create index payments_parked on payments (id) where state = 'parked';
create index payments_funded
    on payments (user_id, (funding ->> 'account'), (funding ->> 'group'), due_date)
    where funding is not null
      and state in ('warehoused', 'parked', 'released', 'submitted', 'acknowledged');
create index payments_awaiting_funds on payments (user_id, (funding ->> 'account'), id)
    where state = 'warehoused' and awaiting_funds;
create index payments_short_of_balance on payments (priority, capture_order, id)
    where state = 'warehoused' and reason = 'short_balance';
create index payments_retrying on payments (user_id, payment_method_id)
    where state = 'warehoused' and attempt_count > 0;
-- After a restore, each entry that is found at the bank is looked for among those that are waiting.
create index payments_waiting_entries on payments (user_id, payment_method_id)
    where (state = 'warehoused' and batch_id is not null) is true;

-- The runs of payments_warehoused that are each in order of release. Reading the start of each
-- finds what is due with a few short scans, however long the backlog.
create view queues as
select shard, priority::smallint, rail
from leases, generate_series(1, 9) as priority,
     (values ('card'), ('ach'), ('wire'), ('instant'), ('book')) as rails (rail);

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
    -- It was claimed for a Nacha file that was then not made.
    withdrawn boolean := old.state in ('released', 'submitted') and new.state = 'warehoused'
                         and new.attempt_count = old.attempt_count - 1;
    retry_called_off boolean := old.state = 'warehoused' and new.state in ('failed', 'returned')
                                and old.attempt_count > 0 and (new.dismissed or not new.retry);
    owed_again boolean := old.state = 'cancelled' and new.state = 'warehoused'
                          and (old.cause like 'bill:%'
                               and old.reason in ('nothing_owed', 'bill_corrected', 'skipped')) is true;
    -- Its schedule's end is put back. A restore parks it instead, if its period has been paid.
    reinstated boolean := old.state = 'cancelled' and new.state in ('warehoused', 'parked')
                          and (old.reason = 'schedule_ended' and old.attempt_count = 0) is true;
    -- A payment has one second leg, so a new schedule takes that very row from a closed one.
    taken_over boolean := old.state = 'cancelled' and new.state = 'warehoused'
                          and (old.first_leg_id is not null and old.reason = 'schedule_closed') is true;
    -- A payment has one reversal, so asking for it again takes up that very row.
    reversed_after_all boolean := old.state = 'cancelled' and new.state = 'warehoused'
                                  and old.kind = 'reversal';
    -- The provider refused it for trouble with the operator's own account.
    put_back boolean := old.state in ('submitted', 'acknowledged') and new.state = 'warehoused'
                        and (new.reason in ('account_trouble', 'short_balance')) is true;
    fault text := case
        when old.state <> new.state and not is_legal_move(old.state, new.state)
             and not (withdrawn or retry_called_off or owed_again or taken_over or reversed_after_all
                      or put_back or reinstated)
            then format('cannot move from %s to %s', old.state, new.state)
        when (old.user_id, old.id, old.cause, old.kind, old.original_payment_id)
             is distinct from (new.user_id, new.id, new.cause, new.kind, new.original_payment_id)
             or (old.schedule_id is distinct from new.schedule_id and not taken_over)
             or (old.cause is null and old.due_date <> new.due_date)
            then 'cannot change its identity'
        when old.kind = 'reversal' and old.state = 'returned' and new.state <> 'returned'
            then 'is a reversal that came back, and cannot be presented again'
        when old.attempt_count > 0 and old.amount_cents <> new.amount_cents
            then 'cannot change its amount once it has been released'
        when (old.state = 'warehoused' and new.state = 'released')
             <> (new.attempt_count > old.attempt_count)
             or (new.attempt_count < old.attempt_count and not withdrawn)
            then 'gains an attempt when it is released, and at no other time'
        when old.receipt_number is not null and old.receipt_number is distinct from new.receipt_number
            then 'cannot change its receipt number'
    end;
begin
    if fault is not null then
        raise exception 'payment % %', old.id, fault using errcode = 'check_violation';
    end if;
    if new.state = 'warehoused' and old.state <> 'warehoused' then -- the shards may have changed
        new.shard := shard_of(new.user_id, (select shards from installation));
    end if;
    new.version := old.version + 1;
    return new;
end $$;

create function check_archiving() returns trigger language plpgsql as $$
begin
    old.archived := true;
    if old is distinct from new or new.state not in ('settled', 'failed', 'returned', 'cancelled') then
        raise exception 'payment % cannot move, but to the archive, finished and unchanged', old.id
            using errcode = 'check_violation';
    end if;
    return new;
end $$;

create trigger legal_move before update on payments for each row
    when (old.archived = new.archived) execute function check_payment_update();
create trigger archived_as_it_is before update on payments for each row
    when (old.archived <> new.archived) execute function check_archiving();
create trigger born_warehoused before insert on recent_payments for each row
    when (new.state <> 'warehoused' or new.attempt_count <> 0)
    execute function refuse('a payment starts warehoused');
create trigger terms_kept before update on payments for each row
    when (old.state in ('released', 'submitted', 'acknowledged', 'settled')
          and (old.direction, old.rail, old.merchant, old.reference)
              is distinct from (new.direction, new.rail, new.merchant, new.reference))
    execute function refuse('a payment keeps its terms once it has been released');
create trigger archived_finished before insert on archived_payments for each row
    when (new.state not in ('settled', 'failed', 'returned', 'cancelled'))
    execute function refuse('only a finished payment is archived');
create trigger kept before truncate on recent_payments execute function refuse('payments are kept');
create trigger kept before truncate on archived_payments execute function refuse('payments are kept');

-- No foreign key: the history of a re-planned payment outlives its row.
create table payment_history (
    user_id text not null,
    payment_id uuid not null,
    number bigint not null default nextval('history_number'),
    at timestamptz not null default business_now(),
    actor text not null default current_actor(),
    from_state text,
    to_state text,
    reason text,
    amount_cents bigint not null,
    value_date date not null,
    payment_method_id uuid,
    written_in xid8 default pg_current_xact_id(), -- null if it is older than the feed
    primary key (user_id, payment_id, number)
);
create index payment_history_by_transaction on payment_history (written_in) where written_in is not null;

-- A statement writes the history of all its payments at once, which costs a third of row by row.
create function record_payment_history() returns trigger language plpgsql
set enable_nestloop = off as $$ -- since a plan that is made for one row is kept for thousands
begin
    if tg_op = 'INSERT' then
        insert into payment_history (user_id, payment_id, at, actor, to_state, reason, amount_cents,
                                     value_date, payment_method_id)
        select user_id, id, (select business_now()), (select current_actor()), state, reason,
               amount_cents, value_date, payment_method_id
        from becomes where not archived;
    elsif tg_op = 'DELETE' then
        insert into payment_history (user_id, payment_id, at, actor, from_state, reason, amount_cents,
                                     value_date, payment_method_id)
        select user_id, id, (select business_now()), (select current_actor()), state, 'replanned',
               amount_cents, value_date, payment_method_id
        from was where state = 'warehoused' and not archived;
    else
        insert into payment_history (user_id, payment_id, at, actor, from_state, to_state, reason,
                                     amount_cents, value_date, payment_method_id)
        select user_id, id, (select business_now()), (select current_actor()), a.state, b.state,
               case when a.state = b.state then coalesce(b.reason, 'changed') else b.reason end,
               b.amount_cents, b.value_date, b.payment_method_id
        from becomes b join was a using (user_id, id)
        where (a.state, a.amount_cents, a.value_date, a.release_at, a.payment_method_id)
              is distinct from (b.state, b.amount_cents, b.value_date, b.release_at, b.payment_method_id);
    end if;
    return null;
end $$;

create trigger born after insert on payments
    referencing new table as becomes execute function record_payment_history();
create trigger replanned after delete on payments
    referencing old table as was execute function record_payment_history();
create trigger moved after update on payments
    referencing old table as was new table as becomes execute function record_payment_history();

-- A statement that named a partition would pass the triggers that keep the history and the counts.
create trigger through_payments before insert or delete or update of
    shard, rail, state, reason, direction, amount_cents, payment_method_id, value_date, business_date,
    window_date, window_name, release_at on recent_payments
    execute function refuse('write to payments, and not to its partition');
create trigger through_payments before update of
    state, amount_cents, payment_method_id, value_date, release_at on archived_payments
    execute function refuse('write to payments, and not to its partition');

-- Any other change that the API would show is in `changes`.
create trigger recorded after update on payments for each row
    when (old.dismissed <> new.dismissed
          or old.state = new.state
             and (old.amount_cents, old.value_date, old.release_at, old.payment_method_id)
                 is not distinct from
                 (new.amount_cents, new.value_date, new.release_at, new.payment_method_id)
             and (old.reason, old.merchant, old.reference, old.line_items, old.funding, old.metadata,
                  old.retry, old.payer_may_edit, old.priority, old.payroll, old.rail, old.due_date,
                  old.business_date, old.settlement_date, old.window_date, old.window_name,
                  old.calendar_version, old.captured_zone, old.batch_id, old.stated_reason,
                  old.purpose, old.sealed_remittance, old.core_account_id)
                 is distinct from
                 (new.reason, new.merchant, new.reference, new.line_items, new.funding, new.metadata,
                  new.retry, new.payer_may_edit, new.priority, new.payroll, new.rail, new.due_date,
                  new.business_date, new.settlement_date, new.window_date, new.window_name,
                  new.calendar_version, new.captured_zone, new.batch_id, new.stated_reason,
                  new.purpose, new.sealed_remittance, new.core_account_id))
    execute function record_change('payments');

create table attempts (
    user_id text not null,
    payment_id uuid not null,
    number smallint not null,
    payment_method_id uuid,
    last4 text, -- as it was then: a correction can change the method's
    request jsonb not null,
    rail text not null check (rail in ('card', 'ach', 'wire', 'instant', 'book')),
    direction text not null check (direction in ('debit', 'credit')),
    amount_cents bigint not null check (amount_cents > 0),
    business_date date not null,
    hard_cutoff timestamptz,
    claimed_at timestamptz not null,
    epoch bigint,
    provider_ref text,
    trace_number text,
    submitted_at timestamptz,
    -- The state that it left the payment in, once that is known.
    outcome text check (outcome in ('settled', 'failed', 'parked', 'returned')),
    reason text check (is_reason(reason)),
    retryable boolean not null default true,
    finished_at timestamptz,
    -- How many idempotency keys have been spent on replies that the provider would replay.
    key_generation integer not null default 0,
    checks integer not null default 0,
    -- When its request last went out again. After that, a refusal of it proves nothing.
    resent_at timestamptz,
    given_up boolean not null default false, -- by an operator, so it is not sent again
    provider text not null, -- whose processor sent it, and finishes it
    return_code text,
    blocks_method boolean not null default false, -- its decline says that the card is dead
    primary key (user_id, payment_id, number)
);

create function is_archived(attempt attempts) returns boolean language plpgsql as $$
begin
    return exists (select from archived_attempts
                   where user_id = attempt.user_id and payment_id = attempt.payment_id
                     and number = attempt.number);
end $$;

-- In place of a foreign key, which could not follow a payment to the archive.
create function check_attempt() returns trigger language plpgsql as $$
begin
    if not exists (select from payments
                   where user_id = new.user_id and id = new.payment_id and attempt_count >= new.number) then
        raise exception 'payment % cannot have attempt %', new.payment_id, new.number
            using errcode = 'foreign_key_violation';
    elsif is_archived(new) then
        raise exception 'payment % cannot have attempt % twice', new.payment_id, new.number
            using errcode = 'unique_violation';
    end if;
    return null;
end $$;

create trigger of_a_payment after insert on attempts for each row execute function check_attempt();

create index attempts_by_business_date on attempts (rail, business_date, user_id, payment_id, number);
create index attempts_by_trace on attempts (trace_number) where trace_number is not null;
create index attempts_retries on attempts (user_id, payment_method_id, claimed_at) where number > 1;

create function check_cutoff() returns trigger language plpgsql as $$
begin
    if business_now() >= new.hard_cutoff then
        raise exception 'the hard cutoff passed before payment % was committed', new.payment_id
            using errcode = 'serialization_failure';
    end if;
    return null;
end $$;

-- Deferred, so that it is the commit itself that must come before the cutoff.
create constraint trigger before_cutoff after insert on attempts deferrable initially deferred
    for each row when (new.hard_cutoff is not null) execute function check_cutoff();

create trigger frozen before update on attempts for each row
    when ((old.outcome is not null and (old.outcome, new.outcome) <> ('settled', 'returned'))
          or old.request <> new.request
          or (old.provider_ref is not null and old.provider_ref is distinct from new.provider_ref))
    execute function refuse('a request, a provider''s id and an outcome are each written once');
create trigger terms_kept before update on attempts for each row
    when ((old.provider, old.rail, old.direction, old.amount_cents)
          <> (new.provider, new.rail, new.direction, new.amount_cents))
    execute function refuse('an attempt keeps its provider, rail, direction and amount');

create trigger append_only before update or truncate on payment_history
    execute function refuse('history is append-only');
create trigger append_only before delete or truncate on changes
    execute function refuse('history is append-only');
create trigger only_erased before update on changes for each row
    when (to_jsonb(new) <> to_jsonb(old) #- '{changed, name}')
    execute function refuse('history is append-only, but for the name that an erasure removes');

-- An attempt for a Nacha file is withdrawn if the file is not made. Any other is kept.
create function check_withdrawal() returns trigger language plpgsql as $$
begin
    if exists (select from attempts
               where user_id = old.user_id and payment_id = old.id and number = old.attempt_count) then
        raise exception 'payment % cannot be withdrawn while it has attempt %', old.id, old.attempt_count
            using errcode = 'check_violation';
    end if;
    return null;
end $$;

create trigger withdrawn after update on payments for each row
    when (new.attempt_count < old.attempt_count) execute function check_withdrawal();

create function check_attempt_is_unfiled() returns trigger language plpgsql as $$
begin
    if is_archived(old) then
        return old;
    elsif old.outcome is not null or old.provider <> 'nacha'
       or exists (select from ach_entries where ref = old.provider_ref and file_number is not null) then
        raise exception 'attempt % of payment % cannot be deleted: a provider may have it',
            old.number, old.payment_id using errcode = 'integrity_constraint_violation';
    end if;
    return old;
end $$;

create trigger kept before truncate on attempts execute function refuse('attempts are kept');
create trigger kept_unless_unfiled before delete on attempts
    for each row execute function check_attempt_is_unfiled();

---------------------------------------------------------------------------------------------------
-- Counts

-- Alerts, metrics and totals read these counts of recent payments, and not the payments. A statement
-- adds its changes as new rows, so no two writers wait, and `fold_payment_counts` sums them up.
create table payment_count_changes (
    state text not null,
    rail text not null,
    release_at timestamptz, -- of those that have not left
    shard smallint not null,
    direction text not null,
    reason text,
    window_date date,
    window_name text,
    business_date date,
    value_date date not null,
    count bigint not null,
    amount_cents bigint not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
create table payment_count_sums (like payment_count_changes) with (fillfactor = 70);
create unique index payment_count_sums_key on payment_count_sums (
    state, rail, release_at, shard, direction, reason, window_date, window_name, business_date, value_date)
    nulls not distinct;

create view payment_counts as
select state, rail, release_at, shard, direction, reason, window_date, window_name, business_date,
       value_date, sum(count)::bigint as count, sum(amount_cents)::bigint as amount_cents
from (select * from payment_count_sums union all select * from payment_count_changes) each
group by 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 having sum(count) > 0;

-- A window's payments can gather all day, so they are counted by the minute, and others by the second.
create function counted_release(state text, window_name text, release_at timestamptz)
returns timestamptz language sql immutable as $$
    select date_bin(case when window_name is null then interval '1 second' else interval '1 minute' end,
                    case when state in ('warehoused', 'released') then release_at end, '2000-01-01Z')
$$;

-- An archived payment counts again while it is being tried again.
create function is_counted(archived boolean, state text) returns boolean language sql immutable
return not archived or state not in ('settled', 'failed', 'returned', 'cancelled');

-- The argument is 1 for rows as they become, and -1 for rows as they were.
create function count_payments() returns trigger language plpgsql as $$
begin
    insert into payment_count_changes (state, rail, release_at, shard, direction, reason, window_date,
                                       window_name, business_date, value_date, count, amount_cents)
    select state, rail, counted_release(state, window_name, release_at), shard, direction, reason,
           window_date, window_name, business_date, value_date,
           tg_argv[0]::integer * count(*), tg_argv[0]::integer * sum(amount_cents)
    from changed where is_counted(archived, state) group by 1, 2, 3, 4, 5, 6, 7, 8, 9, 10;
    return null;
end $$;

create trigger counts_new after insert on payments
    referencing new table as changed execute function count_payments('1');
create trigger counts_changed after update on payments
    referencing new table as changed execute function count_payments('1');
create trigger uncounts_changed after update on payments
    referencing old table as changed execute function count_payments('-1');
create trigger uncounts_deleted after delete on payments
    referencing old table as changed execute function count_payments('-1');

create function fold_payment_counts() returns void language plpgsql as $$
declare
    emptied tid[];
begin
    if not (exists (select from payment_count_changes)
            and pg_try_advisory_xact_lock(hashtext('duly.counts'))) then
        return;
    end if;
    with taken as (
        delete from payment_count_changes returning *
    ), summed as (
        insert into payment_count_sums as was (
            state, rail, release_at, shard, direction, reason, window_date, window_name, business_date,
            value_date, count, amount_cents)
        select state, rail, release_at, shard, direction, reason, window_date, window_name, business_date,
               value_date, sum(count), sum(amount_cents)
        from taken group by 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 having sum(count) <> 0 or sum(amount_cents) <> 0
        on conflict (state, rail, release_at, shard, direction, reason, window_date, window_name,
                     business_date, value_date)
        do update set count = was.count + excluded.count,
                      amount_cents = was.amount_cents + excluded.amount_cents
        returning ctid, count
    )
    select array_agg(ctid) into emptied from summed where count = 0;
    delete from payment_count_sums where ctid = any(emptied);
end $$;

-- It is needed only after payments have been written with the triggers off.
create procedure recount_payments() language sql as $$
    lock table payments, payment_count_sums in share row exclusive mode;
    delete from payment_count_changes;
    delete from payment_count_sums;
    insert into payment_count_sums (state, rail, release_at, shard, direction, reason, window_date,
                                    window_name, business_date, value_date, count, amount_cents)
    select state, rail, counted_release(state, window_name, release_at), shard, direction, reason,
           window_date, window_name, business_date, value_date, count(*), sum(amount_cents)
    from payments where is_counted(archived, state) group by 1, 2, 3, 4, 5, 6, 7, 8, 9, 10;
$$;

---------------------------------------------------------------------------------------------------
-- The books

-- Each row debits one account and credits another by one amount, so the books cannot fail to balance.
create table postings (
    user_id text not null,
    payment_id uuid not null,
    attempt smallint not null,
    kind text not null check (kind in ('settlement', 'return', 'dispute', 'reinstatement')),
    number bigint generated always as identity,
    debit_account text not null,
    credit_account text not null check (credit_account <> debit_account),
    amount_cents bigint not null check (amount_cents > 0),
    date date not null, -- on which the money moved
    posted_at timestamptz not null,
    receipt_number text not null,
    rail text not null,
    direction text not null,
    merchant text not null,
    reference text,
    last4 text,
    reason text, -- a return's
    -- Tells apart a dispute's movements, and returns of part of the amount. It is otherwise empty.
    part text not null default '',
    payment_kind text not null default 'payment',
    original_payment_id uuid,
    primary key (user_id, payment_id, attempt, kind, part)
);
create index postings_by_date on postings (user_id, date, number);
create index postings_in_order on postings (posted_at, number);

create trigger append_only before update or truncate on postings
    execute function refuse('a posting is reversed, never changed');

-- The settlement report reads these sums of each statement's postings, and not the postings.
create table posting_sums (
    date date not null,
    provider text not null,
    rail text not null,
    kind text not null,
    direction text not null,
    count bigint not null,
    amount_cents bigint not null
);
create index posting_sums_by_date on posting_sums (date);
create trigger append_only before update or delete or truncate on posting_sums
    execute function refuse('a posting is reversed, never changed');

create function sum_postings() returns trigger language plpgsql as $$
begin
    insert into posting_sums (date, provider, rail, kind, direction, count, amount_cents)
    select p.date, a.provider, p.rail, p.kind, p.direction, count(*), sum(p.amount_cents)
    from added p,
    lateral (select provider from attempts
             where (user_id, payment_id, number) = (p.user_id, p.payment_id, p.attempt) limit 1) a
    group by 1, 2, 3, 4, 5;
    return null;
end $$;

create trigger summed after insert on postings referencing new table as added
    execute function sum_postings();

create function check_posted() returns trigger language plpgsql as $$
begin
    if not exists (select from postings
                   where user_id = new.user_id and payment_id = new.id and attempt = new.attempt_count
                     and kind = case new.state when 'settled' then 'settlement' else 'return' end
                     and part = '') then
        raise exception 'payment % cannot be % with no posting of that', new.id, new.state
            using errcode = 'check_violation';
    end if;
    return null;
end $$;

-- Deferred, since the posting is made from the payment, later in the same commit.
create constraint trigger posted after update on payments deferrable initially deferred
    for each row when (old.state <> new.state and 'settled' in (old.state, new.state))
    execute function check_posted();
create constraint trigger posted_when_archived after insert on archived_payments
    for each row when (new.state = 'settled') execute function check_posted();

---------------------------------------------------------------------------------------------------
-- Money that goes back. A refund or a reversal is a row of `payments`.

-- A cardholder's dispute of a payment, as its provider last reported it.
create table disputes (
    user_id text not null references users,
    payment_id uuid not null,
    id text not null, -- the provider's
    amount_cents bigint not null,
    reason text not null,
    status text not null,
    stage text not null check (stage in ('inquiry', 'chargeback', 'closed')),
    needs_response boolean not null,
    evidence_due_at timestamptz,
    taken_cents bigint not null, -- less what has been given back
    opened_at timestamptz not null,
    read_at timestamptz not null,
    primary key (user_id, payment_id, id)
);
create index disputes_open on disputes (id) where stage <> 'closed';

create trigger kept before delete or truncate on disputes execute function refuse('disputes are kept');
create trigger created after insert on disputes
    referencing new table as created execute function record_creations();
create trigger recorded after update on disputes for each row execute function record_change();

-- A payment shows what has gone back, so that is a change to it too. The argument names the column
-- that has the payment's id.
create function record_money_back() returns trigger language plpgsql as $$
begin
    insert into changes (user_id, subject, subject_id, changed)
    values (new.user_id, 'payments', to_jsonb(new) ->> tg_argv[0], '{"money_back": true}');
    return null;
end $$;

create trigger of_original after insert on recent_payments for each row
    when (new.original_payment_id is not null) execute function record_money_back('original_payment_id');
create trigger of_original_again after update on payments for each row
    when (new.original_payment_id is not null and old.state <> new.state
          and array[old.state, new.state] && '{cancelled, failed, returned, parked}')
    execute function record_money_back('original_payment_id');
create trigger of_payment after insert on disputes for each row
    execute function record_money_back('payment_id');
create trigger of_payment_again after update on disputes for each row
    when (to_jsonb(old) - 'read_at' <> to_jsonb(new) - 'read_at')
    execute function record_money_back('payment_id');
create trigger of_payment after insert on postings for each row
    when (new.kind = 'return' and new.part <> '') execute function record_money_back('payment_id');

-- Whether a payment has a reversal that has settled, or is going to be sent.
create function is_reversed(whose text, original_id uuid) returns boolean language sql stable as $$
    select exists (select from payments
                   where user_id = whose and original_payment_id = original_id and kind = 'reversal'
                     and state not in ('cancelled', 'failed', 'returned', 'parked'))
$$;

---------------------------------------------------------------------------------------------------
-- Originators

-- A payment that waits for one of these has left its window, and is due again only when too late.
create function is_out_of_line(reason text) returns boolean language sql immutable as $$
    select reason in ('awaiting_approval', 'awaiting_core', 'awaiting_deposit', 'over_exposure_limit',
                      'short_balance')
$$;
create index payments_held_for_originators on payments (user_id, id)
    where state = 'warehoused' and reason in ('awaiting_approval', 'over_exposure_limit');

-- Who submitted a batch, a payment or a schedule, and who approved it. A schedule is not approved:
-- each of its payments is, by someone who is not among the schedule's submitters.
create table approvals (
    user_id text not null,
    id uuid not null,
    subject text not null check (subject in ('batches', 'payments', 'schedules')),
    submitters text[] not null default '{}',
    was_approved boolean not null default false, -- so that the next submitter begins a new list
    raised_cents bigint not null default 0, -- by which amendments have changed a batch's total
    changes integer not null default 1,
    approved_by text,
    primary key (user_id, id)
);

-- Whether a batch, or else a payment of that amount, is over its user's threshold and not approved.
create function awaits_approval(whose text, batch_id uuid, payment_id uuid, cents bigint)
returns boolean language sql stable as $$
    select exists (
        select from users u
        left join batches b on b.user_id = u.id and b.id = batch_id
        left join approvals a on a.user_id = u.id and a.id = coalesce(batch_id, payment_id)
        where u.id = whose and a.approved_by is null
          and u.approval_over_cents
              < coalesce(b.debit_cents + b.credit_cents + coalesce(a.raised_cents, 0), cents))
$$;

create function void_approval() returns trigger language plpgsql as $$
begin
    if old.batch_id is not null then
        insert into approvals (user_id, id, subject) values (old.user_id, old.batch_id, 'batches')
        on conflict do nothing;
    end if;
    update approvals
    set raised_cents = raised_cents + coalesce(new.amount_cents - old.amount_cents, 0),
        changes = changes + 1, approved_by = null
    where user_id = old.user_id and id = coalesce(old.batch_id, old.id);
    return null;
end $$;
-- A NOC changes a method's numbers and a closure a value date, so neither changes any of these.
create trigger voids_approval after update on payments for each row
    when (new.state in ('warehoused', 'parked') and new.kind = 'payment'
          and (old.amount_cents, old.payment_method_id, old.core_account_id, old.timing -> 'target',
               old.rail, old.merchant, old.reference, old.sealed_remittance)
              is distinct from
              (new.amount_cents, new.payment_method_id, new.core_account_id, new.timing -> 'target',
               new.rail, new.merchant, new.reference, new.sealed_remittance)
          and new.reason is distinct from 'adopted' and current_actor() <> 'rekey')
    execute function void_approval();
create trigger replanning_voids_approval after delete on recent_payments for each row
    when (old.state = 'warehoused') execute function void_approval();

create function record_approval() returns trigger language plpgsql as $$
begin
    insert into changes (user_id, subject, subject_id, changed)
    values (new.user_id, new.subject, new.id::text, jsonb_build_object('approved_by', new.approved_by));
    return null;
end $$;
create trigger recorded after update on approvals for each row
    when (new.subject <> 'schedules' and old.approved_by is distinct from new.approved_by)
    execute function record_approval();

---------------------------------------------------------------------------------------------------
-- The operator's core

-- The transfers that fund an instruction's credits, or pass its debits on. An instruction is a batch,
-- or a payment that is in none. No foreign key: after a restore, only the core may remember it.
create table core_transfers (
    user_id text not null,
    instruction_id uuid not null,
    is_batch boolean not null,
    number integer not null,
    step text not null
        check (step in ('fund', 'cover', 'unfund', 'clear', 'unclear', 'credit', 'take_back')),
    core_account_id uuid not null,
    amount_cents bigint not null check (amount_cents > 0),
    sealed_request bytea not null,
    at timestamptz not null,
    state text not null check (state in ('pending', 'posted', 'declined', 'void')),
    reason text,
    primary key (user_id, instruction_id, number, step)
);
create index core_transfers_pending on core_transfers (at) where state = 'pending';
create index core_transfers_by_time on core_transfers (at);
create trigger kept before delete or truncate on core_transfers
    execute function refuse('core transfers are kept');
create trigger frozen before update on core_transfers for each row
    when (old.state <> 'pending' and to_jsonb(old) - 'sealed_request' <> to_jsonb(new) - 'sealed_request')
    execute function refuse('an outcome is written once');

-- When to look again at what an instruction needs of the core. Triggers write it, so that no way of
-- changing a payment can leave its money behind. Rows are only added, so no two writers wait.
create table core_reviews (
    number bigint generated always as identity primary key,
    user_id text not null,
    instruction_id uuid not null,
    is_batch boolean not null,
    at timestamptz not null
);
create index core_reviews_by_time on core_reviews (at);
create index core_reviews_by_instruction on core_reviews (user_id, instruction_id);

create function review_in_core() returns trigger language plpgsql as $$
declare
    payment payments := coalesce(new, old);
    is_to_fund boolean := (new.state = 'warehoused' and new.direction = 'credit' and not new.is_funded
                           and new.core_account_id is not null) is true;
    has_moved boolean := (old.is_funded and new.is_funded is not true
                          or old.state <> new.state and new.state in ('settled', 'returned', 'failed')
                          or old.state <> new.state and new.reason = 'adopted'
                          or new.state = 'warehoused' and new.reason = 'awaiting_core'
                          or old.reason = 'awaiting_deposit' and new.reason = 'awaiting_deposit') is true;
begin
    insert into core_reviews (user_id, instruction_id, is_batch, at)
    select payment.user_id, coalesce(payment.batch_id, payment.id), payment.batch_id is not null, at
    from (select business_now() where has_moved
          union all
          select new.release_at where is_to_fund and is_out_of_line(new.reason) is not true) times (at);
    return null;
end $$;
create trigger new_to_core after insert on recent_payments for each row
    when (new.core_account_id is not null and new.rail <> 'book') execute function review_in_core();
create trigger changed_for_core after update on payments for each row
    when (coalesce(old.core_account_id, new.core_account_id) is not null
          and (old.rail <> 'book' or new.rail <> 'book')
          and (old.state, old.reason, old.release_at, old.core_account_id, old.rail, old.is_funded,
               old.amount_cents)
              is distinct from
              (new.state, new.reason, new.release_at, new.core_account_id, new.rail, new.is_funded,
               new.amount_cents))
    execute function review_in_core();
create trigger dropped_from_core after delete on recent_payments for each row
    when (old.is_funded and old.state = 'warehoused') execute function review_in_core();

create function review_part_in_core() returns trigger language plpgsql as $$
begin
    insert into core_reviews (user_id, instruction_id, is_batch, at)
    select user_id, coalesce(batch_id, id), batch_id is not null, business_now() from payments
    where user_id = new.user_id and id = new.payment_id and core_account_id is not null;
    return null;
end $$;
create trigger part_for_core after insert on postings for each row
    when (new.part <> '') execute function review_part_in_core();

-- Funding holds only for the payment as it was, and only while that is on its way out.
create function lapse_funding() returns trigger language plpgsql as $$
begin
    new.is_funded := false;
    return new;
end $$;
create trigger funding_lapses before update on payments for each row
    when (old.is_funded and (new.state in ('parked', 'cancelled', 'failed', 'returned')
                             or (old.amount_cents, old.core_account_id, old.rail, old.timing)
                                is distinct from
                                (new.amount_cents, new.core_account_id, new.rail, new.timing)))
    execute function lapse_funding();
create trigger leaves_funded before update on payments for each row
    when (old.state = 'warehoused' and new.state = 'released' and new.core_account_id is not null
          and new.direction = 'credit' and new.rail <> 'book' and not new.is_funded
          and new.reason is distinct from 'adopted')
    execute function refuse('a credit leaves only once its funding is confirmed');

-- The payments of an instruction.
create function payments_of(whose text, instruction_id uuid, is_batch boolean)
returns setof payments language sql stable as $$
    select * from payments where is_batch and user_id = whose and batch_id = instruction_id
    union all
    select * from payments
    where not is_batch and user_id = whose and id = instruction_id and batch_id is null
$$;

---------------------------------------------------------------------------------------------------
-- Events, and the balances that they report

create table events (
    user_id text not null references users,
    type text not null,
    account text not null,
    id text not null,
    revision integer not null,
    content jsonb not null,
    received_at timestamptz not null,
    outcome text not null check (outcome in ('applied', 'stale')),
    payment_ids uuid[] not null,
    fired_schedule_ids uuid[] not null default '{}', -- each must have one of those payments
    primary key (user_id, type, account, id, revision)
);
create trigger append_only before update or delete or truncate on events
    execute function refuse('events are kept');

create table balances (
    user_id text not null,
    account text not null,
    balance_cents bigint not null default 0,
    as_of timestamptz, -- null until one is reported
    -- By payments that had not settled by then.
    spent_cents bigint not null default 0,
    -- Counts the times that more may have become free, and how many of them have been acted on.
    freed_count bigint not null default 0,
    freed_seen bigint not null default 0,
    good_until timestamptz, -- null until one is reported
    -- Payments on their way that the balance includes, and that spent_cents therefore does not.
    included_payment_ids uuid[] not null default '{}',
    primary key (user_id, account)
);
create index balances_freed on balances (user_id, account) where freed_count > freed_seen;

create function count_spending() returns trigger language plpgsql as $$
begin
    if new.state = 'released' then
        update balances set spent_cents = spent_cents + new.amount_cents
        where user_id = new.user_id and account = new.funding ->> 'account';
    else
        -- One that the balance includes was never counted. Only a new balance frees its money.
        update balances
        set spent_cents = case when new.id = any(included_payment_ids) then spent_cents
                               else greatest(spent_cents - new.amount_cents, 0) end,
            included_payment_ids = array_remove(included_payment_ids, new.id),
            freed_count = freed_count + 1
        where user_id = new.user_id and account = new.funding ->> 'account';
    end if;
    return null;
end $$;

create trigger spends after update on payments for each row
    when (new.funding is not null and old.state <> new.state
          and (new.state = 'released' or (old.state in ('released', 'submitted', 'acknowledged')
                                          and new.state in ('warehoused', 'parked', 'failed'))))
    execute function count_spending();

-- What is set aside for the rest of a group, once its first payment has been released.
create table earmarks (
    user_id text not null,
    account text not null,
    name text not null,
    due_date date not null,
    left_cents bigint not null check (left_cents > 0),
    primary key (user_id, account, name, due_date)
);

-- By how much a bill was raised after its payment had gone, until the account's next bill.
create table shortfalls (
    user_id text not null references users,
    account text not null,
    bill_id text not null,
    amount_cents bigint not null check (amount_cents > 0),
    primary key (user_id, account, bill_id)
);

-- A recent payment of a deposit trigger that no deposit has yet been taken for.
create table deposit_trails (
    user_id text not null references users,
    payment_id uuid not null,
    amount_cents bigint not null,
    made_at timestamptz not null,
    accounts text[] not null, -- that its money seems to have been deposited in, oldest first
    primary key (user_id, payment_id)
);
create index deposit_trails_by_amount on deposit_trails (user_id, amount_cents, made_at desc);
create index deposit_trails_by_age on deposit_trails (user_id, made_at);

---------------------------------------------------------------------------------------------------
-- Notices

-- This, deliveries and ach_entries each have a queue in a partial index. They are vacuumed after a
-- number of changes and not a share, so that a long history cannot let the queue fill with dead rows.
create table outbox (
    user_id text not null,
    id uuid not null,
    number bigint generated always as identity,
    payment_id uuid,
    schedule_id uuid,
    kind text not null,
    facts jsonb not null,
    created_at timestamptz not null default business_now(),
    fanned_out boolean not null default false, -- into deliveries, or into a summary
    summary_id uuid,
    primary key (user_id, id)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500000);
create index outbox_in_order on outbox (user_id, summary_id, number);
create index outbox_by_payment on outbox (user_id, payment_id);
create index outbox_increases on outbox (user_id) where facts ? 'notice_ends';
create index outbox_to_fan_out on outbox (number) where not fanned_out;

create trigger kept before truncate on outbox execute function refuse('notices are kept');
create trigger fanned_out_once before update on outbox for each row
    when (old.fanned_out or (old.kind, old.facts) <> (new.kind, new.facts))
    execute function refuse('notices are kept');

-- A payroll's notices of one kind, counted until they stop coming.
create table summaries (
    user_id text not null,
    kind text not null,
    value_date date not null,
    direction text not null,
    id uuid not null,
    count integer not null,
    amount_cents bigint not null,
    examples jsonb not null,
    first_at timestamptz not null,
    last_at timestamptz not null,
    primary key (user_id, kind, value_date, direction)
);

-- Quiet for a quarter of an hour, or open for four hours.
create view summaries_due as
select id, least(last_at + interval '15 minutes', first_at + interval '4 hours') as due_at
from summaries;

create table deliveries (
    user_id text not null,
    id uuid not null, -- the notice's, unless this is a copy that was asked for
    channel text not null,
    notice_id uuid not null, -- or the id of its item of the feed
    state text not null check (state in ('pending', 'delivered', 'dead', 'discarded')),
    tries smallint not null,
    created_at timestamptz not null,
    next_at timestamptz not null,
    taken_until timestamptz, -- in real time, like a lease
    finished_at timestamptz,
    error text,
    item jsonb, -- of the feed, which may be pruned first. Such a delivery is deleted once it is made.
    primary key (user_id, notice_id, id, channel)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500000);
create index deliveries_pending on deliveries (channel, next_at) where state = 'pending';
create index deliveries_dead on deliveries (id, channel) where state = 'dead';

-- Webhook endpoints that have answered 410.
create table closed_channels (channel text primary key);

---------------------------------------------------------------------------------------------------
-- Staff

-- A rail may have several holds, and is released when the last of them is lifted. One that is
-- placed by `provider:NAME` is for trouble with the operator's account there.
create table rail_holds (
    rail text not null,
    placed_at timestamptz not null default business_now(),
    placed_by text not null default current_actor(),
    reason text not null,
    id uuid primary key default gen_random_uuid(),
    -- Operators who lifted their own hold and left this one. They can lift it only by its id.
    left_by text[] not null default '{}'
);

create table lifted_rail_holds (
    rail text not null,
    placed_at timestamptz not null,
    placed_by text not null,
    reason text not null,
    lifted_at timestamptz not null default business_now(),
    lifted_by text not null default current_actor()
);
create trigger append_only before update or delete or truncate on lifted_rail_holds
    execute function refuse('history is append-only');

create function record_lifted_hold() returns trigger language plpgsql as $$
begin
    insert into lifted_rail_holds (rail, placed_at, placed_by, reason)
    values (old.rail, old.placed_at, old.placed_by, old.reason);
    return null;
end $$;

create trigger recorded after delete on rail_holds for each row execute function record_lifted_hold();

-- How many ACH debits each originator sent on a closed business date. The company id is that of
-- an imported file, and is empty for the operator's own payments.
create table debits_sent (
    business_date date not null,
    company_id text not null,
    company_name text not null,
    count bigint not null,
    primary key (business_date, company_id)
);

-- A narrow copy of each ACH debit's return, so that return rates read no attempts.
create table debits_returned (
    returned_on date not null,
    number bigint generated always as identity,
    company_id text not null,
    code text not null,
    primary key (returned_on, number)
);

create function record_returned_debit() returns trigger language plpgsql as $$
begin
    insert into debits_returned (returned_on, company_id, code)
    values ((new.finished_at at time zone 'America/New_York')::date,
            coalesce(new.request #>> '{company,id}', ''), coalesce(new.return_code, ''));
    return null;
end
$$;

create trigger returned_debit after update on attempts for each row
    when (new.outcome = 'returned' and old.outcome is distinct from 'returned'
          and new.rail = 'ach' and new.direction = 'debit')
    execute function record_returned_debit();

-- A file can be rejected after its day has been counted.
create function uncount_failed_debit() returns trigger language plpgsql as $$
begin
    update debits_sent set count = count - 1
    where business_date = new.business_date and count > 0
      and company_id = coalesce(new.request #>> '{company,id}', '');
    return null;
end
$$;
create trigger failed_debit after update on attempts for each row
    when (new.outcome = 'failed' and old.outcome is null and new.rail = 'ach' and new.direction = 'debit')
    execute function uncount_failed_debit();

-- The operator's account at each provider that has ever refused a credit for want of money. The row
-- outlives the shortage, since a refused credit may come back to wait just after that was ended.
create table short_balances (
    provider text primary key,
    available_cents bigint, -- null unless the account is short
    refusal text not null, -- in the provider's words
    since timestamptz not null default business_now()
);

-- A console cookie works only while its login is here. The expiry is on the real clock.
create table console_logins (
    id uuid primary key default gen_random_uuid(),
    expires_at timestamptz not null
);

-- A form that has been sent, and what came of it, so that sending it twice acts once.
create table console_forms (
    digest bytea primary key,
    sent_at timestamptz not null default now(),
    result text -- null while its action runs
);

-- A line is committed before its action is tried, so that none is ever done without one.
create table audit_log (
    number bigint generated always as identity primary key,
    at timestamptz not null default business_now(),
    actor text not null,
    action text not null,
    subject text not null,
    outcome text check (outcome in ('done', 'refused', 'failed')), -- null if its process ended
    detail jsonb
);
create index audit_log_by_id on audit_log (lower(substring(subject from '[0-9a-fA-F-]{36}')));
create index audit_log_of_freezes on audit_log ((detail ->> 'user_id'), number)
    where action in ('freezeUser', 'unfreezeUser');
create trigger kept before delete or truncate on audit_log
    execute function refuse('the audit log is append-only');
create trigger concluded_once before update on audit_log for each row
    when (old.outcome is not null
          or (old.at, old.actor, old.action, old.subject) <> (new.at, new.actor, new.action, new.subject))
    execute function refuse('the audit log is append-only');

---------------------------------------------------------------------------------------------------
-- The restore guard

create table restore_holds (
    id bigint generated always as identity primary key,
    placed_at timestamptz not null default business_now(),
    lifted_at timestamptz,
    lifted_by text,
    lifted_because text,
    evidence text -- of a restore or a copy
);
create unique index restore_holds_in_force on restore_holds ((true)) where lifted_at is null;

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
create index strays_by_payment on strays (user_id, payment_id);
create index strays_unmatched on strays (found_at) where outcome = 'unmatched';

-- Where this database was when Duly first saw it, or when a restore hold was last lifted.
create table stamp (
    only_row boolean primary key default true check (only_row),
    cluster_id bigint not null,
    database_oid bigint not null,
    -- The row's own xmin. Loading a dump writes the row again, in another transaction. So does
    -- a migration that rewrites this table, which must therefore set this column too.
    written_in bigint not null,
    timeline bigint not null,
    -- A timeline that has been seen and not yet accepted, and the processes that have seen it.
    new_timeline bigint,
    new_timeline_seen_at timestamptz,
    seen_by text[] not null default '{}',
    seen_by_survivor boolean not null default false
);

-- One row for each recent transaction that wrote. Its process remembers the id, and looks for it.
create table commits (
    id uuid primary key,
    timeline bigint not null,
    at timestamptz not null
);

-- The control file learns of a promotion only at the next checkpoint. The log's name has it at once.
create function current_timeline() returns bigint language sql
return case when not pg_is_in_recovery()
            then ('x' || left(pg_walfile_name(pg_current_wal_insert_lsn()), 8))::bit(32)::bigint end;

---------------------------------------------------------------------------------------------------
-- The feed

-- What a row of `changes` is called in the feed and in a history. It is null if only columns that the
-- API does not show have changed.
create function change_type(subject text, changed jsonb, is_creation boolean) returns text
language sql immutable as $$
    select case subject when 'batches' then 'batch' else left(subject, -1) end || '.' || case
        when subject = 'payments' then 'amended'
        when is_creation then 'created'
        when changed ? 'erased_at' then 'erased'
        when changed ? 'cancelled_at' then 'cancelled'
        when subject = 'disputes' then case changed ->> 'stage' when 'closed' then 'closed' else 'updated' end
        when changed ->> 'status' <> 'active' then changed ->> 'status'
        when changed ? 'status' and subject = 'payment_methods' then 'unblocked'
        when changed ->> 'paused' = 'true' or changed ->> 'paused_at' is not null then 'paused'
        when changed ? 'paused' then 'resumed'
        when changed ? 'correction' then 'corrected'
        when changed - '{account_digest, bill_expected_at, card_customer, disarmed, fired_on, prenote_ref,
                         retimed_at, sealed_import_digest, terms_digest, to_detach, token}'::text[] <> '{}'
            then 'updated'
    end
$$;

-- Each change is written once, to one of the two history tables, in its own commit.
create view recorded_changes as
select written_in, number, at, user_id, payment_id::text as object_id,
       'payment.' || case when to_state is null then 'removed'
                          when to_state = from_state then 'amended' else to_state end as type
from only payment_history
union all
select written_in, number, at, user_id, subject_id, change_type(subject, changed, is_creation)
from changes where actor <> 'rekey';

-- A history's numbers are not in order of commit, so a reader who followed them would pass over what
-- commits late. Here the changes have positions, which are given only once they have committed.
create table feed (
    position bigint primary key,
    id uuid not null default gen_random_uuid(),
    created_at timestamptz not null,
    user_id text not null,
    type text not null,
    object_id text not null
);
create index feed_by_user on feed (user_id, position);

create table feed_progress (
    only_row boolean primary key default true check (only_row),
    epoch uuid not null default gen_random_uuid(), -- a cursor from any other is refused
    last_position bigint not null default 0,
    pruned_through bigint not null default 0,
    -- All that had committed by this snapshot has its position.
    seen pg_snapshot not null default pg_current_snapshot(),
    -- Transaction ids mean something only in their own cluster. Rows up to `foreign_through` were
    -- written in another.
    cluster_id bigint not null default (pg_control_system()).system_identifier,
    foreign_through bigint not null default 0
);

-- Give positions to the changes that have committed since the last call, and return false if another
-- caller is doing so. A transaction that is still open is passed over, and is taken whole once it ends.
-- Changes to one object are made under its lock, so their numbers and their commits are in one order.
create function extend_feed() returns boolean language plpgsql set enable_seqscan = off as $$
declare
    progress feed_progress;
    visible pg_snapshot;
    added bigint;
begin
    if not pg_try_advisory_xact_lock(hashtext('duly.feed')) then
        return false;
    end if;
    select * into progress from feed_progress;
    -- A physical copy of a cluster has its id, and may be behind it.
    if progress.cluster_id <> (pg_control_system()).system_identifier
       or pg_snapshot_xmax(progress.seen) > pg_snapshot_xmax(pg_current_snapshot()) then
        begin
            lock table payment_history, changes in share mode nowait;
        exception when lock_not_available then
            return false;
        end;
        update feed_progress set epoch = default, seen = default, cluster_id = default,
                                 foreign_through = nextval('history_number');
        return true;
    end if;
    visible := pg_current_snapshot();

    insert into feed (position, created_at, user_id, type, object_id)
    select progress.last_position + row_number() over (order by number), at, user_id, type, object_id
    from (select pg_snapshot_xmax(progress.seen), pg_snapshot_xmax(visible)
          union all
          select was_open, (was_open::text::numeric + 1)::text::xid8
          from pg_snapshot_xip(progress.seen) as was_open where pg_visible_in_snapshot(was_open, visible)
         ) transactions (since, before),
    lateral (select * from recorded_changes where written_in >= since and written_in < before offset 0) c
    where pg_visible_in_snapshot(written_in, visible) and number > progress.foreign_through
      and type is not null;
    get diagnostics added = row_count;

    -- With a transaction newly open, the snapshot is kept too, so that its rows are not read again.
    if added > 0 or exists (select from pg_snapshot_xip(visible) as is_open
                            where is_open >= pg_snapshot_xmax(progress.seen)) then
        update feed_progress set last_position = last_position + added, seen = visible;
    end if;
    return true;
end $$;

create function end_feed_epoch() returns trigger language plpgsql as $$
begin
    update feed_progress set epoch = default;
    return null;
end $$;

create trigger ends_feed_epoch after insert on restore_holds for each row execute function end_feed_epoch();

-- How far the feed has been made into deliveries, for each webhook endpoint that takes any of it.
create table feed_readers (
    channel text primary key,
    position bigint not null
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

---------------------------------------------------------------------------------------------------
-- Calendars and the rails' days

create table calendar_versions (
    rail text not null,
    version integer not null,
    at timestamptz not null default business_now(),
    actor text not null default current_actor(),
    reason text not null,
    -- The change that it made: to one day, or to the rail's hours. The seed has neither.
    day date,
    closed boolean,
    hours text,
    primary key (rail, version)
);
create trigger append_only before update or delete or truncate on calendar_versions
    execute function refuse('history is append-only');

create table closures (
    rail text not null,
    day date not null,
    name text not null,
    primary key (rail, day)
);

create table rail_days (
    rail text not null,
    business_date date not null,
    -- What the provider made from here to ends_at is reconciled with this date.
    covers_from timestamptz not null,
    kickoff_at timestamptz not null,
    ends_at timestamptz not null,
    -- Where kick-off and end of day resume. Null once both are done.
    next_step text,
    opened_at timestamptz,
    closed_at timestamptz,
    statement jsonb,
    log jsonb not null default '[]',
    primary key (rail, business_date)
);
create index rail_days_unfinished on rail_days (rail, business_date) where next_step is not null;

create table rail_sessions (
    rail text not null,
    business_date date not null,
    name text not null,
    state text not null default 'pending'
        check (state in ('pending', 'open', 'draining', 'closed', 'rolled')),
    same_day boolean not null,
    opens_at timestamptz not null,
    soft_cutoff timestamptz not null,
    hard_cutoff timestamptz not null check (hard_cutoff >= soft_cutoff),
    -- Closed ahead of its cutoff, by operators or by a closure of the day.
    stopped boolean not null default false,
    limit_cents bigint,
    releases_from timestamptz, -- with Nacha files, when its payments start to be claimed
    reopened boolean not null default false, -- by an override, and its payments are yet to come back
    primary key (rail, business_date, name),
    foreign key (rail, business_date) references rail_days on delete cascade
);
create index rail_sessions_live on rail_sessions (rail, business_date) where state <> 'rolled';

-- Whether a window's turn has come. If it has also gone, the claim rolls its payments on.
create function window_is_open(of_rail text, day date, window_name text, at timestamptz)
returns boolean language sql stable as $$
    select day is null or coalesce(
        (select state <> 'pending' and (stopped or releases_from is null or releases_from <= at)
         from rail_sessions where rail = of_rail and business_date = day and name = window_name),
        exists (select from rail_days
                where rail = of_rail and business_date >= day and opened_at is not null))
$$;

create table overrides (
    id uuid primary key default gen_random_uuid(),
    action text not null check (action in ('open', 'close', 'rerun')),
    rail text not null,
    business_date date not null,
    subject text not null, -- a window, or a step
    reason text not null,
    requested_by text not null default current_actor(),
    requested_at timestamptz not null default business_now(),
    approved_by text check (approved_by <> requested_by),
    approved_at timestamptz,
    withdrawn_by text check (withdrawn_by is null or approved_by is null)
);
create index overrides_by_approval on overrides (approved_at);
create trigger kept before delete or truncate on overrides
    execute function refuse('overrides are kept');

-- Differences that an operator must look into.
create table breaks (
    id uuid primary key default gen_random_uuid(),
    kind text not null,
    rail text not null,
    business_date date not null,
    subject text not null, -- the provider's id
    user_id text,
    payment_id uuid,
    amount_cents bigint not null,
    detail text not null,
    found_at timestamptz not null default business_now(),
    resolved_at timestamptz,
    resolved_by text,
    resolution text,
    waiting_method_id uuid, -- an account that is not used until this is resolved
    unique (kind, subject)
);
create index breaks_open on breaks (id) where resolved_at is null;
create index breaks_resolved on breaks (resolved_at, id) where resolved_at is not null;
create index breaks_awaited on breaks (user_id, waiting_method_id)
    where waiting_method_id is not null and resolved_at is null;

create index breaks_of_stranded_legs on breaks (user_id, payment_id) where kind = 'stranded_leg';

-- The operator holds what a first leg collected, and no credit is going to pass it on. The break
-- is the first leg's, which has one open at most.
create function report_stranded_leg(whose text, first_id uuid, why text) returns void
language sql as $$
    insert into breaks (kind, rail, business_date, subject, user_id, payment_id, amount_cents, detail)
    select 'stranded_leg', p.rail, coalesce(p.business_date, p.value_date),
           format('%s/%s', p.id, earlier.count + 1), p.user_id, p.id, p.amount_cents,
           format('Payment %s settled, and its money has not been passed on: %s.', p.id, why)
    from payments p,
    lateral (select count(*), bool_or(resolved_at is null) as is_open from breaks
             where kind = 'stranded_leg' and user_id = whose and payment_id = first_id) earlier
    where p.user_id = whose and p.id = first_id and p.state = 'settled' and earlier.is_open is not true
    on conflict (kind, subject) do nothing
$$;

create function report_cancelled_leg() returns trigger language plpgsql as $$
begin
    perform report_stranded_leg(new.user_id, new.first_leg_id, format(
        'its second leg, payment %s, was cancelled (%s)', new.id, new.reason));
    return null;
end $$;
create trigger leg_cancelled after update on payments for each row
    when (new.first_leg_id is not null and new.direction = 'credit'
          and new.state = 'cancelled' and old.state <> 'cancelled')
    execute function report_cancelled_leg();

-- The open schedules that follow a closed one, kept so that their alert reads no other schedule.
create table followers_of_closed (
    user_id text not null,
    schedule_id uuid not null,
    primary key (user_id, schedule_id)
);

create function record_followers_of_closed() returns trigger language plpgsql as $$
begin
    delete from followers_of_closed where user_id = new.user_id and schedule_id = new.id;
    insert into followers_of_closed (user_id, schedule_id)
    select user_id, id from schedules
    where user_id = new.user_id and status = 'active' and watches = 'settled:' || new.id;
    return null;
end $$;
create trigger followers_recorded after update on schedules for each row
    when (new.status = 'closed' and old.status <> 'closed')
    execute function record_followers_of_closed();

-- With Nacha files, each ACH attempt or prenote is an entry, which joins one file for good.
create table ach_entries (
    ref text primary key,
    number bigint generated always as identity,
    user_id text,
    payment_id uuid,
    attempt smallint,
    scheduled boolean not null,
    token text not null,
    merchant text not null,
    credit boolean not null,
    amount_cents bigint not null,
    batch text not null, -- its batch header, as JSON
    sealed_record bytea not null,
    window_date date not null,
    window_name text not null,
    created_at timestamptz not null,
    file_number integer,
    trace_number text check ((file_number is null) = (trace_number is null)),
    abandoned boolean not null check (not abandoned or file_number is null),
    return_code text,
    original_payment_id uuid
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500000);
create index ach_entries_unfiled on ach_entries (window_date, window_name, batch, number)
    where file_number is null and not abandoned;
create index ach_entries_by_file on ach_entries (file_number, trace_number)
    where file_number is not null;
create index ach_entries_by_trace on ach_entries (trace_number) where trace_number is not null;

create table ach_files (
    number integer primary key,
    name text not null unique,
    created_at timestamptz not null,
    created_on date not null,
    modifier text not null,
    window_date date not null,
    window_name text not null,
    hard_cutoff timestamptz not null,
    last_trace integer not null,
    totals jsonb not null,
    -- Both are later than planned if it goes after its cutoff.
    business_date date not null,
    settles_at timestamptz not null,
    state text not null
        check (state in ('ready', 'publishing', 'in_doubt', 'sent', 'acknowledged', 'rejected')),
    round smallint not null, -- rises when an operator has it sent again
    staged_name text,
    changed_at timestamptz not null,
    acknowledged_at timestamptz,
    -- What has been applied to its payments: acknowledged, settled or rejected.
    applied_status text,
    log jsonb not null,
    unique (created_on, modifier)
);

create table ach_archives (
    number integer primary key references ach_files on delete cascade,
    sealed_archive bytea not null
);
create index ach_files_live on ach_files (number)
    where applied_status is null or applied_status = 'acknowledged';

create trigger frozen before update on ach_files for each row
    when ((old.number, old.name, old.totals) <> (new.number, new.name, new.totals))
    execute function refuse('a file is written once');
create trigger kept before delete on ach_files for each row when (old.state <> 'ready' or old.round > 1)
    execute function refuse('a file that may have left is kept');
create trigger one_file before update on ach_entries for each row
    when (old.file_number <> new.file_number)
    execute function refuse('an entry joins one file');

create table incoming_files (
    digest text primary key,
    name text not null,
    applied_at timestamptz not null default business_now()
);

-- What was in the bank's folder when it was last read, so that only changes are fetched.
create table seen_files (
    name text primary key,
    size bigint not null,
    modified bigint not null
);

-- The providers' events that have been applied, for as long as a poll could list them again.
create table provider_events (
    id text primary key,
    created_at timestamptz not null,
    provider text not null
);
create index provider_events_by_age on provider_events (provider, created_at);

---------------------------------------------------------------------------------------------------
-- Sanctions

create table sanctions_lists (
    version integer primary key,
    digest bytea not null,
    entries integer not null,
    aliases integer not null,
    loaded_at timestamptz not null default business_now(),
    actor text not null default current_actor()
);

create table sanctions_names (
    version integer not null references sanctions_lists,
    entry integer not null,
    name text not null,
    individual boolean not null
);
create index sanctions_names_by_version on sanctions_names (version);

-- A subject is a payee's name, a holder's account, or a blind digest of the user's name.
create table sanctions_matches (
    user_id text not null,
    payment_id uuid not null,
    subject text not null,
    entry integer not null,
    listed_name text not null,
    version integer not null,
    cleared_at timestamptz,
    cleared_by text,
    proposed_by text check (proposed_by <> cleared_by), -- the first of the two who clear it
    primary key (user_id, payment_id, subject, entry)
);

-- Rows that a loop has passed over, so that the others could go on. The log says why.
create table bad_rows (
    user_id text not null,
    id text not null,
    first_seen_at timestamptz not null,
    last_seen_at timestamptz not null,
    primary key (user_id, id)
);

---------------------------------------------------------------------------------------------------
-- The archive

-- `duly archive` moves old months' rows to these tables, which can be on cheaper storage. Each inherits
-- from the table that it relieves, so every query reads both unless it says ONLY. They inherit
-- columns and checks, but no key, index or trigger: a migration that adds one must add it here too.
create table archived_attempts (
    primary key (user_id, payment_id, number),
    constraint has_ended check (outcome is not null)
) inherits (attempts);
create index archived_attempts_by_business_date
    on archived_attempts (rail, business_date, user_id, payment_id, number);
create index archived_attempts_by_trace on archived_attempts (trace_number) where trace_number is not null;
create index archived_attempts_retries on archived_attempts (user_id, payment_method_id, claimed_at)
    where number > 1;

create table archived_payment_history (primary key (user_id, payment_id, number)) inherits (payment_history);

create table archived_postings (primary key (user_id, payment_id, attempt, kind, part)) inherits (postings);
create index archived_postings_by_date on archived_postings (user_id, date, number);
create index archived_postings_in_order on archived_postings (posted_at, number);

create table archived_outbox (
    primary key (user_id, id),
    constraint has_fanned_out check (fanned_out)
) inherits (outbox);
create index archived_outbox_in_order on archived_outbox (user_id, summary_id, number);
create index archived_outbox_by_payment on archived_outbox (user_id, payment_id);
create index archived_outbox_increases on archived_outbox (user_id) where facts ? 'notice_ends';

-- The argument is the table's key.
create function check_archived() returns trigger language plpgsql
set enable_hashjoin = off set enable_mergejoin = off as $$
declare
    are_kept boolean;
begin
    execute format('select count(*) = (select count(*) from deleted) from deleted join %I using (%s)',
                   'archived_' || tg_table_name, tg_argv[0]) into are_kept;
    if not are_kept then
        raise exception 'DELETE on % refused: a row leaves only for the archive', tg_table_name
            using errcode = 'integrity_constraint_violation';
    end if;
    return null;
end $$;

create trigger kept_unless_archived after delete on payment_history referencing old table as deleted
    execute function check_archived('user_id, payment_id, number');
create trigger kept_unless_archived after delete on postings referencing old table as deleted
    execute function check_archived('user_id, payment_id, attempt, kind, part');
create trigger kept_unless_archived after delete on outbox referencing old table as deleted
    execute function check_archived('user_id, id');

create trigger append_only before update or delete or truncate on archived_payment_history
    execute function refuse('history is append-only');
create trigger append_only before update or delete or truncate on archived_postings
    execute function refuse('a posting is reversed, never changed');
create trigger kept before delete or truncate on archived_outbox execute function refuse('notices are kept');
create trigger frozen before update on archived_outbox for each row
    execute function refuse('notices are kept');
create trigger kept before truncate on archived_attempts execute function refuse('attempts are kept');
create trigger each_kept before delete on archived_attempts for each row
    execute function refuse('attempts are kept');
create trigger frozen before update on archived_attempts for each row
    when ((old.outcome, new.outcome) <> ('settled', 'returned')
          or to_jsonb(old) - '{outcome, reason, retryable, return_code, finished_at, business_date}'::text[]
             <> to_jsonb(new) - '{outcome, reason, retryable, return_code, finished_at, business_date}'::text[])
    execute function refuse('an archived attempt can only be returned');
create trigger returned_debit after update on archived_attempts for each row
    when (new.rail = 'ach' and new.direction = 'debit') execute function record_returned_debit();

-- In place of a foreign key and a unique index, which would not reach the archive.
create function check_postings() returns trigger language plpgsql
set enable_hashjoin = off set enable_mergejoin = off as $$
begin
    if exists (select from added p
               where not exists (select from attempts
                                 where user_id = p.user_id and payment_id = p.payment_id
                                   and number = p.attempt)) then
        raise exception 'a posting cannot be of no attempt' using errcode = 'foreign_key_violation';
    elsif exists (select from added p,
                  lateral (select from archived_postings
                           where (user_id, payment_id, attempt, kind, part)
                                 = (p.user_id, p.payment_id, p.attempt, p.kind, p.part) limit 1) twin) then
        raise exception 'a posting cannot exist twice' using errcode = 'unique_violation';
    end if;
    return null;
end $$;

create trigger of_an_attempt_once after insert on postings referencing new table as added
    execute function check_postings();

---------------------------------------------------------------------------------------------------
-- Large users

-- Most users have a row or two in these tables, and an employer has thousands. Told that each has
-- fifty, the planner looks a row up by its whole key, and never by its user alone.
alter table payment_methods alter column user_id set (n_distinct = -0.02);
alter table schedules alter column user_id set (n_distinct = -0.02);
alter table recent_payments alter column user_id set (n_distinct = -0.02);
alter table attempts alter column user_id set (n_distinct = -0.02);
alter table postings alter column user_id set (n_distinct = -0.02);
alter table outbox alter column user_id set (n_distinct = -0.02);

---------------------------------------------------------------------------------------------------
-- Outdated programs

-- A program calls itself duly/NNNN, after the last migration that it knows. The first was only duly.
-- Every version takes this error for an outage, and so parks nothing because of it.
create function refuse_outdated_program() returns trigger language plpgsql as $$
declare
    program text := split_part(current_setting('application_name'), ' ', 1);
begin
    if split_part(program, '/', 1) = 'duly' and exists (
        select from migrations
        where left(name, 4) > split_part(program, '/', 2) and name not like '%.concurrent.sql')
    then
        raise exception 'the schema is newer than this program, so upgrade Duly'
            using errcode = 'insufficient_privilege';
    end if;
    return null;
end $$;

-- A migration that adds a table calls this again. The two left out are written only by triggers.
create procedure refuse_outdated_programs() language plpgsql as $$
declare
    each_table text;
begin
    for each_table in
        select tablename from pg_tables
        where schemaname = current_schema() and tableowner = current_user
          and tablename not in ('changes', 'payment_history')
    loop
        execute format('create or replace trigger up_to_date before insert or update or delete on %I '
                       'execute function refuse_outdated_program()', each_table);
    end loop;
end $$;

call refuse_outdated_programs();
