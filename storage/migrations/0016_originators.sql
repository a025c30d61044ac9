-- What each user may originate, a second person's approval, and two operators for a sanctions match.

alter table users
    add company_ids text[] not null default '{}',
    add may_originate_debits boolean not null default false,
    add exposure_limit_cents bigint check (exposure_limit_cents >= 0),
    add approval_over_cents bigint check (approval_over_cents >= 0);

-- Each user may go on doing what they have done.
update users u set company_ids = sent.ids, may_originate_debits = sent.has_debits
from (select user_id, array_agg(distinct company ->> 'id') as ids,
             bool_or(direction = 'debit') as has_debits
      from payments where batch_id is not null and company ->> 'id' <> '' and kind = 'payment'
      group by 1) sent
where sent.user_id = u.id;

create index users_by_company_id on users using gin (company_ids) where company_ids <> '{}';
create index users_who_approve on users (id) where approval_over_cents is not null;

alter table sanctions_matches add proposed_by text check (proposed_by <> cleared_by);

-- An approval names the core account that a payment is funded from, or is credited to.
alter table schedules add core_account_id uuid;
alter table payments add core_account_id uuid;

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

call refuse_outdated_programs();
