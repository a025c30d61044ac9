-- Return rates for each originator.

-- How many ACH debits each originator sent on a closed business date. The company id is that of
-- an imported file, and is empty for the operator's own payments.
create table debits_sent (
    business_date date not null,
    company_id text not null,
    company_name text not null,
    count bigint not null,
    primary key (business_date, company_id)
);

-- A narrow copy of each ACH debit's return, so that return rates read no attempts.
create table debits_returned (
    returned_on date not null,
    number bigint generated always as identity,
    company_id text not null,
    code text not null,
    primary key (returned_on, number)
);

create function record_returned_debit() returns trigger language plpgsql as $$
begin
    insert into debits_returned (returned_on, company_id, code)
    values ((new.finished_at at time zone 'America/New_York')::date,
            coalesce(new.request #>> '{company,id}', ''), coalesce(new.return_code, ''));
    return null;
end
$$;

create trigger returned_debit after update on attempts for each row
    when (new.outcome = 'returned' and old.outcome is distinct from 'returned'
          and new.rail = 'ach' and new.direction = 'debit')
    execute function record_returned_debit();

-- A file can be rejected after its day has been counted.
create function uncount_failed_debit() returns trigger language plpgsql as $$
begin
    update debits_sent set count = count - 1
    where business_date = new.business_date and count > 0
      and company_id = coalesce(new.request #>> '{company,id}', '');
    return null;
end
$$;
create trigger failed_debit after update on attempts for each row
    when (new.outcome = 'failed' and old.outcome is null and new.rail = 'ach' and new.direction = 'debit')
    execute function uncount_failed_debit();

insert into debits_sent (business_date, company_id, company_name, count)
select a.business_date, coalesce(request #>> '{company,id}', ''),
       coalesce(max(request #>> '{company,name}'), ''), count(*)
from rail_days d join attempts a using (rail, business_date)
where d.rail = 'ach' and d.business_date > business_now()::date - 62 and d.statement is not null
  and direction = 'debit' and coalesce(outcome, '') not in ('failed', 'parked')
group by 1, 2;

-- Where a return's code was not kept, one that counts in the same way stands for it.
insert into debits_returned (returned_on, company_id, code)
select (finished_at at time zone 'America/New_York')::date, coalesce(request #>> '{company,id}', ''),
       coalesce(return_code, case
           when reason in ('unauthorized', 'authorization_revoked', 'outside_terms') then 'R10'
           when reason in ('account_closed', 'no_account', 'invalid_account') then 'R03'
           else '' end)
from attempts
where outcome = 'returned' and rail = 'ach' and direction = 'debit'
  and finished_at > business_now() - interval '62 days';

drop index attempts_returned;

call refuse_outdated_programs();
