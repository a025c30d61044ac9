-- A payment's purpose and remittance text, and the total at which a schedule stops.

alter table schedules
    add purpose text check (purpose in ('bill_payment', 'purchase')),
    add sealed_remittance bytea,
    add total_cents bigint check (total_cents > 0),
    add planned_cents bigint not null default 0;
alter table payments
    add purpose text check (purpose in ('bill_payment', 'purchase')),
    add sealed_remittance bytea;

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

create or replace function changed_columns(was jsonb, becomes jsonb) returns table (changed jsonb)
language sql stable as $$
    select jsonb_object_agg(key, case when key like 'sealed%' or key like '%digest'
                                           or key in ('metadata', 'stated_reason') then 'true' else value end)
    from jsonb_each(becomes)
    where value <> coalesce(was -> key, 'null') and key not in ('id', 'user_id', 'next_due', 'planned_cents', 'read_at')
    having count(*) > 0
$$;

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
                  old.purpose, old.sealed_remittance)
                 is distinct from
                 (new.reason, new.merchant, new.reference, new.line_items, new.funding, new.metadata,
                  new.retry, new.payer_may_edit, new.priority, new.payroll, new.rail, new.due_date,
                  new.business_date, new.settlement_date, new.window_date, new.window_name,
                  new.calendar_version, new.captured_zone, new.batch_id, new.stated_reason,
                  new.purpose, new.sealed_remittance))
    execute function record_change('payments');
