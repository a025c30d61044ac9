-- The feed of changes, metadata, notifications of change as a method shows them, and erasure.

alter table users add metadata jsonb not null default '{}', add erased_at timestamptz;
alter table schedules add metadata jsonb not null default '{}';
alter table payments add metadata jsonb not null default '{}';
alter table batches add metadata jsonb not null default '{}', add cancelled_at timestamptz;
alter table payment_methods
    add metadata jsonb not null default '{}',
    add correction jsonb,
    drop constraint payment_methods_check1,
    add constraint has_its_holder
        check (sealed_holder is null and (type = 'card' or status = 'deleted')
               or sealed_holder is not null and type = 'bank_account');

drop index recent_payments_finished, payments_by_reference;
create index payments_in_order on payments (value_date, captured_at, id);
create index payments_by_reference on payments (upper(reference), value_date, captured_at, id)
    where reference is not null;

create sequence history_number;
select setval('history_number', greatest(nextval(pg_get_serial_sequence('changes', 'number')),
                                         nextval(pg_get_serial_sequence('payment_history', 'number'))))
from installation;
alter table changes alter number drop identity, add is_creation boolean not null default false,
    add written_in xid8;
alter table changes alter number set default nextval('history_number'),
    alter written_in set default pg_current_xact_id();
alter table payment_history alter number drop identity, add written_in xid8;
alter table payment_history alter number set default nextval('history_number'),
    alter written_in set default pg_current_xact_id();
create index changes_by_transaction on changes (written_in) where written_in is not null;
create index payment_history_by_transaction on payment_history (written_in) where written_in is not null;

create or replace function changed_columns(was jsonb, becomes jsonb) returns table (changed jsonb)
language sql stable as $$
    select jsonb_object_agg(key, case when key like 'sealed%' or key like '%digest'
                                           or key in ('metadata', 'stated_reason') then 'true' else value end)
    from jsonb_each(becomes)
    where value <> coalesce(was -> key, 'null') and key not in ('id', 'user_id', 'next_due', 'read_at')
    having count(*) > 0
$$;

create or replace function record_creations() returns trigger language plpgsql as $$
begin
    insert into changes (user_id, subject, subject_id, at, actor, changed, is_creation)
    select coalesce(whole ->> 'user_id', whole ->> 'id'), tg_table_name, whole ->> 'id',
           (select business_now()), (select current_actor()), changed, true
    from (select to_jsonb(created) as whole from created offset 0) each,
         changed_columns('{"metadata": {}}', whole);
    return null;
end $$;

-- On a partitioned table, the trigger's argument is the table's name.
create or replace function record_change() returns trigger language plpgsql as $$
declare
    whole jsonb := to_jsonb(new);
begin
    insert into changes (user_id, subject, subject_id, changed)
    select coalesce(whole ->> 'user_id', whole ->> 'id'), coalesce(tg_argv[0], tg_table_name),
           whole ->> 'id', changed
    from changed_columns(to_jsonb(old), whole);
    return null;
end $$;

create index batches_in_order on batches (user_id, created_at, id);

create trigger created after insert on batches
    referencing new table as created execute function record_creations();
create trigger recorded after update on batches for each row execute function record_change();

drop trigger append_only on changes;
create trigger append_only before delete or truncate on changes
    execute function refuse('history is append-only');
create trigger only_erased before update on changes for each row
    when (to_jsonb(new) <> to_jsonb(old) #- '{changed, name}')
    execute function refuse('history is append-only, but for the name that an erasure removes');

drop function record_dismissal cascade;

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
                  old.calendar_version, old.captured_zone, old.batch_id, old.stated_reason)
                 is distinct from
                 (new.reason, new.merchant, new.reference, new.line_items, new.funding, new.metadata,
                  new.retry, new.payer_may_edit, new.priority, new.payroll, new.rail, new.due_date,
                  new.business_date, new.settlement_date, new.window_date, new.window_name,
                  new.calendar_version, new.captured_zone, new.batch_id, new.stated_reason))
    execute function record_change('payments');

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

alter table deliveries drop constraint deliveries_user_id_notice_id_fkey, add item jsonb;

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
from payment_history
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
insert into feed_progress (only_row) select true from installation;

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

call refuse_outdated_programs();
