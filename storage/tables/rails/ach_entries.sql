-- name: add
insert into ach_entries (
    ref, user_id, payment_id, attempt, scheduled, token, merchant, credit, amount_cents, batch,
    sealed_record, window_date, window_name, created_at, file_number, trace_number, abandoned,
    original_payment_id)
select
    ref, user_id, payment_id, attempt, scheduled, token, merchant, credit, amount_cents, batch,
    sealed_record, window_date, window_name, created_at, file_number, trace_number, abandoned,
    original_payment_id
from jsonb_populate_recordset(null::ach_entries, $1)
on conflict (ref) do update
set file_number = excluded.file_number, trace_number = excluded.trace_number, abandoned = false
where ach_entries.file_number is null and excluded.file_number is not null
returning payment_id;

-- name: several
select * from ach_entries where ref = any($1);

-- name: by_trace
select * from ach_entries where trace_number = $1;

-- name: of_file
select * from ach_entries where file_number = $1 and trace_number > $2
order by trace_number limit $3;

-- name: payments_in
select user_id, payment_id, ref, trace_number from ach_entries
where file_number = $1 and trace_number > $2 and payment_id is not null
order by trace_number limit $3;

-- name: lock_going_as_planned
select a.*, p.state
from (select e.* from unnest($1::text[]) as key (ref),
      lateral (select * from ach_entries where ref = key.ref limit 1) e
      where return_code is null order by user_id, payment_id) e,
lateral (select * from payments where user_id = e.user_id and id = e.payment_id for no key update) p,
lateral (select * from attempts
         where user_id = e.user_id and payment_id = e.payment_id and number = e.attempt limit 1) a
where (p.state in ('submitted', 'acknowledged') and a.outcome is null
       and (p.attempt_count, p.business_date, p.value_date) = (e.attempt, $2, $3)
       and (a.provider_ref, a.trace_number, a.amount_cents) = (e.ref, e.trace_number, e.amount_cents)
      ) is true;

-- name: of_changed_users
with changed as materialized (
    select user_id from (select distinct user_id from ach_entries where file_number = $1) filed
    where exists (select from changes where user_id = filed.user_id and at >= $2)
)
select * from ach_entries where file_number = $1 and user_id in (select user_id from changed);

-- name: windows
-- It hops through the index from one window to the next.
with recursive waiting as (
    (select window_date, window_name from ach_entries
     where file_number is null and not abandoned order by 1, 2 limit 1)
    union all
    select next.* from waiting,
    lateral (select window_date, window_name from ach_entries
             where file_number is null and not abandoned
               and (window_date, window_name) > (waiting.window_date, waiting.window_name)
             order by 1, 2 limit 1) next
)
select * from waiting;

-- name: count_unfiled
select count(*) from (select from ach_entries
                      where file_number is null and not abandoned
                        and window_date = $1 and window_name = $2 limit $3) unfiled;

-- name: try_lock_filing
select pg_try_advisory_xact_lock(hashtext('duly.filing'));

-- name: lock_unfiled
-- One that is locked is being withdrawn.
select * from ach_entries
where file_number is null and not abandoned and window_date = $1 and window_name = $2
  and (batch, number) > ($3, $4)
order by batch, number limit $5 for update skip locked;

-- name: refs_unfiled
select ref from ach_entries
where file_number is null and not abandoned and window_date = $1 and window_name = $2
  and payment_id is not null limit $3;

-- name: file
with filed as (
    update ach_entries e set file_number = $1, trace_number = new.trace_number
    from unnest($2::text[], $3::text[]) as new (ref, trace_number)
    where e.ref = new.ref
    returning e.user_id, e.payment_id, e.attempt, e.trace_number
), attempted as (
    update only attempts a set submitted_at = $4, trace_number = f.trace_number
    from filed f
    where a.user_id = f.user_id and a.payment_id = f.payment_id and a.number = f.attempt
)
update payments p set state = 'submitted', check_at = $5
from filed f
where p.user_id = f.user_id and p.id = f.payment_id and p.attempt_count = f.attempt;

-- name: move
with moved as (
    update ach_entries set window_date = $3, window_name = $4
    where ref in (select ref from ach_entries
                  where file_number is null and not abandoned and payment_id is null
                    and window_date = $1 and window_name = $2 limit $5 for update)
    returning ref
)
select count(*) from moved;

-- name: set_aside
update ach_entries set abandoned = true where ref = $1 and file_number is null;

-- name: any_returned
-- An entry that an echo has rejected does not show that the bank took the file.
select exists (select from ach_entries where file_number = $1 and return_code <> 'REJ');

-- name: mark_returned
update ach_entries set return_code = coalesce(return_code, $2) where ref = $1;

-- name: withdraw
-- An entry that is locked is going into a file just now, and is left alone.
with withdrawn as (
    delete from ach_entries
    where ref in (select ref from ach_entries
                  where ref = any($1) and payment_id is not null
                    and (file_number is null and not abandoned) is true
                  for update skip locked)
    returning user_id, payment_id, attempt
), attempts_removed as (
    delete from only attempts a using withdrawn w
    where a.user_id = w.user_id and a.payment_id = w.payment_id and a.number = w.attempt
), waiting_again as (
    update payments p
    set state = 'warehoused', reason = case when w.attempt > 1 then 'retry' end,
        attempt_count = w.attempt - 1, released_on = null, business_date = null, check_at = null
    from withdrawn w
    where p.user_id = w.user_id and p.id = w.payment_id and p.attempt_count = w.attempt
)
select count(*) from withdrawn;

-- name: refs_of_payments
select a.provider_ref
from payments p
join attempts a on a.user_id = p.user_id and a.payment_id = p.id and a.number = p.attempt_count
where p.user_id = $1 and p.id = any($2) and (p.state = 'released' and p.rail = 'ach') is true;

-- name: refs_of_batch
select a.provider_ref
from payments p
join attempts a on a.user_id = p.user_id and a.payment_id = p.id and a.number = p.attempt_count
where p.user_id = $1 and p.batch_id = $2 and (p.state = 'released' and p.rail = 'ach') is true;

-- name: refs_of_method
select a.provider_ref
from payments p
join attempts a on a.user_id = p.user_id and a.payment_id = p.id and a.number = p.attempt_count
where p.user_id = $1 and p.payment_method_id = $2 and (p.state = 'released' and p.rail = 'ach') is true;

-- name: file_name
select f.name from ach_entries e join ach_files f on f.number = e.file_number
where e.trace_number = $2 and e.payment_id = $1 order by f.number desc limit 1;
