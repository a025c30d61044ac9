-- Most users have a row or two in these tables, and an employer has thousands. Told that each has
-- fifty, the planner looks a row up by its whole key, and never by its user alone.
alter table payment_methods alter column user_id set (n_distinct = -0.02);
alter table schedules alter column user_id set (n_distinct = -0.02);
alter table recent_payments alter column user_id set (n_distinct = -0.02);
alter table attempts alter column user_id set (n_distinct = -0.02);
alter table postings alter column user_id set (n_distinct = -0.02);
alter table outbox alter column user_id set (n_distinct = -0.02);

create index strays_by_payment on strays (user_id, payment_id);

-- After a restore, each entry that is found at the bank is looked for among those that are waiting.
create index payments_waiting_entries on payments (user_id, payment_method_id)
    where (state = 'warehoused' and batch_id is not null) is true;

-- An import refuses a name that differs from an open schedule's only in capitals.
create index schedules_open_name_in_lower_case on schedules (user_id, lower(name))
    where status = 'active';
