-- What staff need in order to find a person, and to follow the day.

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
insert into users_without_terms (id) select id from users where sealed_profile is not null;

-- A form that has been sent, and what came of it, so that sending it twice acts once.
create table console_forms (
    digest bytea primary key,
    sent_at timestamptz not null default now(),
    result text -- null while its action runs
);

alter table overrides
    add withdrawn_by text check (withdrawn_by is null or approved_by is null);

create index schedules_by_id on schedules (id);
create index batches_by_id on batches (id);
create index batches_by_time on batches (created_at, id);
create index payments_by_due_date on payments (due_date, value_date, captured_at, id)
    where due_date <> value_date;
create index breaks_resolved on breaks (resolved_at, id) where resolved_at is not null;
create index audit_log_by_id on audit_log (lower(substring(subject from '[0-9a-fA-F-]{36}')));
create index audit_log_of_freezes on audit_log ((detail ->> 'user_id'), number)
    where action in ('freezeUser', 'unfreezeUser');

call refuse_outdated_programs();
