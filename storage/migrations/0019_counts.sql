-- What lets a day of a million payments be moved and watched without reading each of them.

drop trigger born on recent_payments;
drop trigger replanned on recent_payments;
drop trigger moved on payments;
drop function record_payment_history();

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
call recount_payments();

drop index payments_unanswered;
-- With IS TRUE, a query that is meant for this one cannot be given the one above.
create index payments_in_flight_by_day on payments (rail, state, coalesce(window_date, business_date))
    where (state in ('released', 'submitted', 'acknowledged')) is true;
create index payments_next_of_schedules on payments (due_date)
    where state = 'warehoused' and schedule_id is not null and cause is null and attempt_count = 0;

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

drop trigger recorded on schedules;
create function differs_but_for_next_due(was schedules, becomes schedules) returns boolean
language plpgsql immutable as $$
begin
    was.next_due := becomes.next_due;
    return was is distinct from becomes;
end $$;
create trigger recorded after update on schedules for each row
    when (differs_but_for_next_due(old, new)) execute function record_change();

call refuse_outdated_programs();
