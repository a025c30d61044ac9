-- Refunds, reversals, disputes and partial returns, and trouble with the operator's own accounts.

alter table payments
    add kind text not null default 'payment' check (kind in ('payment', 'refund', 'reversal')),
    add original_payment_id uuid,
    add stated_reason text,
    add put_backs smallint not null default 0,
    add constraint goes_back_on_an_original check ((kind = 'payment') = (original_payment_id is null));
create index payments_by_original on payments (user_id, original_payment_id)
    where original_payment_id is not null;
create index payments_short_of_balance on payments (priority, capture_order, id)
    where state = 'warehoused' and reason = 'short_balance';

alter table batches add reverses uuid;
alter table ach_entries add original_payment_id uuid;

alter table payment_methods add to_detach boolean not null default false;
create index payment_methods_to_detach on payment_methods (id) where to_detach;

alter table attempts add return_code text, add blocks_method boolean not null default false;
update attempts set blocks_method = true where outcome is null and not retryable;

-- Until now a return's code was kept only in its notice.
alter table attempts disable trigger frozen;
update attempts a set return_code = told.code
from (select user_id, payment_id, number,
             row_number() over (partition by user_id, payment_id order by number) as nth
      from attempts where outcome = 'returned') returned
join (select user_id, payment_id, facts ->> 'return_code' as code,
             row_number() over (partition by user_id, payment_id order by number) as nth
      from outbox where kind = 'returned') told using (user_id, payment_id, nth)
where (a.user_id, a.payment_id, a.number) = (returned.user_id, returned.payment_id, returned.number);
alter table attempts enable trigger frozen;

alter table postings
    add part text not null default '',
    add payment_kind text not null default 'payment',
    add original_payment_id uuid,
    drop constraint postings_kind_check,
    add check (kind in ('settlement', 'return', 'dispute', 'reinstatement')),
    drop constraint postings_pkey,
    add primary key (user_id, payment_id, attempt, kind, part);

alter table bank_events rename to provider_events;
alter index bank_events_pkey rename to provider_events_pkey;
drop index bank_events_by_age;
alter table provider_events add provider text not null default 'increase';
alter table provider_events alter provider drop default;
create index provider_events_by_age on provider_events (provider, created_at);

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

-- Whether a payment has a reversal that has settled, or is going to be sent.
create function is_reversed(whose text, original_id uuid) returns boolean language sql stable as $$
    select exists (select from payments
                   where user_id = whose and original_payment_id = original_id and kind = 'reversal'
                     and state not in ('cancelled', 'failed', 'returned', 'parked'))
$$;

-- The operator's account at each provider that has ever refused a credit for want of money. The row
-- outlives the shortage, since a refused credit may come back to wait just after that was ended.
create table short_balances (
    provider text primary key,
    available_cents bigint, -- null unless the account is short
    refusal text not null, -- in the provider's words
    since timestamptz not null default business_now()
);

create or replace function is_reason(reason text) returns boolean language sql immutable as $$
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
        'schedule_paused', 'schedule_replaced', 'short_balance', 'skipped', 'stale_balance',
        'too_late', 'too_late_to_reverse', 'user_closed', 'user_frozen',
        -- A decline's, a return's or a dispute's.
        'account_closed', 'account_frozen', 'authentication_required', 'authorization_revoked',
        'card_details', 'card_expired', 'deceased', 'declined', 'disputed', 'duplicate',
        'insufficient_funds', 'invalid_account', 'invalid_bank', 'invalid_card', 'no_account',
        'not_a_transaction_account', 'outside_terms', 'over_limit', 'payment_stopped',
        'questionable', 'returned', 'unauthorized', 'uncollected_funds')
$$;

create or replace function check_payment_update() returns trigger language plpgsql as $$
declare
    -- It was claimed for a Nacha file that was then not made.
    withdrawn boolean := old.state in ('released', 'submitted') and new.state = 'warehoused'
                         and new.attempt_count = old.attempt_count - 1;
    retry_called_off boolean := old.state = 'warehoused' and new.state in ('failed', 'returned')
                                and old.attempt_count > 0 and (new.dismissed or not new.retry);
    owed_again boolean := old.state = 'cancelled' and new.state = 'warehoused'
                          and (old.cause like 'bill:%'
                               and old.reason in ('nothing_owed', 'bill_corrected', 'skipped')) is true;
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
                      or put_back)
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

create or replace function check_posted() returns trigger language plpgsql as $$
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

call refuse_outdated_programs();
