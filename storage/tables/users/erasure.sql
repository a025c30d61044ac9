-- name: unfinished
select * from payments
where user_id = $1 and state in ('warehoused', 'parked', 'released', 'submitted', 'acknowledged')
order by state in ('warehoused', 'parked'), value_date limit $2;

-- name: disputed_payment
select payment_id from disputes where user_id = $1 and stage <> 'closed' limit 1;

-- name: has_unfiled_prenote
select exists (select from payment_methods m join ach_entries e on e.ref = m.prenote_ref
               where m.user_id = $1 and e.file_number is null and not e.abandoned);

-- name: erase
with of_methods as (
    -- A digest that is null would be worked out again, so each gets one that means nothing.
    update payment_methods
    set status = 'deleted', sealed_name = null, sealed_holder = null, metadata = '{}',
        awaits_correction = false,
        account_digest = case type when 'bank_account' then sha256(uuid_send(gen_random_uuid())) end,
        to_detach = to_detach or (status <> 'deleted' and customer = $2) is true
    where user_id = $1
), of_schedules as (
    update schedules set name = 'Erased', metadata = '{}', sealed_import_digest = null,
                         sealed_remittance = null
    where user_id = $1
), of_their_history as (
    update changes set changed = changed - 'name'
    where user_id = $1 and subject = 'schedules' and changed ? 'name'
), of_payments as (
    -- A debit that has settled can still come back, and must not then be presented again.
    update payments
    set metadata = '{}', sealed_addenda = null, sealed_remittance = null,
        stated_reason = case kind when 'reversal' then stated_reason end,
        retry = retry and not (rail = 'ach' and direction = 'debit' and state = 'settled')
    where user_id = $1 and (metadata <> '{}' or sealed_addenda is not null or kind = 'refund'
                            or sealed_remittance is not null
                            or retry and rail = 'ach' and direction = 'debit' and state = 'settled')
), of_batches as (
    update batches set metadata = '{}', terms_digest = null where user_id = $1
), never_filed as (
    delete from ach_entries
    where abandoned and payment_id is null
      and ref in (select prenote_ref from payment_methods where user_id = $1)
), mail as (
    update deliveries set state = 'discarded'
    where user_id = $1 and channel = 'email' and state in ('pending', 'dead')
), replies as (
    delete from api_replies where user_id = $1
), corrections as (
    delete from account_corrections where user_id = $1
)
delete from balances where user_id = $1;
