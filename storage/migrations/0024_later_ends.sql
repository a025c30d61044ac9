-- A later end reinstates a payment that an earlier one cancelled.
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
    -- Its schedule's end is put back. A restore parks it instead, if its period has been paid.
    reinstated boolean := old.state = 'cancelled' and new.state in ('warehoused', 'parked')
                          and (old.reason = 'schedule_ended' and old.attempt_count = 0) is true;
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
                      or put_back or reinstated)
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
