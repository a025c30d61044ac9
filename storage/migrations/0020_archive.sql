-- A place for old months' attempts, history, postings and notices.

alter table postings drop constraint postings_user_id_payment_id_attempt_fkey;
create or replace trigger append_only before update or truncate on payment_history
    execute function refuse('history is append-only');
create or replace trigger append_only before update or truncate on postings
    execute function refuse('a posting is reversed, never changed');
create or replace trigger kept before truncate on outbox execute function refuse('notices are kept');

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

create function is_archived(attempt attempts) returns boolean language plpgsql as $$
begin
    return exists (select from archived_attempts
                   where user_id = attempt.user_id and payment_id = attempt.payment_id
                     and number = attempt.number);
end $$;

create or replace function check_attempt() returns trigger language plpgsql as $$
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

create or replace function check_attempt_is_unfiled() returns trigger language plpgsql as $$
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

create or replace view recorded_changes as
select written_in, number, at, user_id, payment_id::text as object_id,
       'payment.' || case when to_state is null then 'removed'
                          when to_state = from_state then 'amended' else to_state end as type
from only payment_history
union all
select written_in, number, at, user_id, subject_id, change_type(subject, changed, is_creation)
from changes where actor <> 'rekey';

call refuse_outdated_programs();
