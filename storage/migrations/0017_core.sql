-- Accounts in the operator's own core: book payments, and the funding of other payments.

alter table payment_methods
    drop constraint payment_methods_type_check,
    add check (type in ('card', 'bank_account', 'core_account')),
    drop constraint has_its_holder,
    add constraint has_its_holder
        check (sealed_holder is null and (type = 'card' or status = 'deleted')
               or sealed_holder is not null and type <> 'card');
alter table payments
    add is_funded boolean not null default false,
    drop constraint payments_rail_check,
    add check (rail in ('card', 'ach', 'wire', 'instant', 'book'));
alter table attempts
    drop constraint attempts_rail_check,
    add check (rail in ('card', 'ach', 'wire', 'instant', 'book'));

create or replace view queues as
select shard, priority::smallint, rail
from leases, generate_series(1, 9) as priority,
     (values ('card'), ('ach'), ('wire'), ('instant'), ('book')) as rails (rail);

drop trigger recorded on payments;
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

create index payment_methods_in_core on payment_methods (id)
    where type = 'core_account' and status <> 'deleted';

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

call refuse_outdated_programs();
