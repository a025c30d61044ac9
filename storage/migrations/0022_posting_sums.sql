-- The settlement report reads these sums of each statement's postings, and not the postings.
create table posting_sums (
    date date not null,
    provider text not null,
    rail text not null,
    kind text not null,
    direction text not null,
    count bigint not null,
    amount_cents bigint not null
);
create index posting_sums_by_date on posting_sums (date);
create trigger append_only before update or delete or truncate on posting_sums
    execute function refuse('a posting is reversed, never changed');

create function sum_postings() returns trigger language plpgsql as $$
begin
    insert into posting_sums (date, provider, rail, kind, direction, count, amount_cents)
    select p.date, a.provider, p.rail, p.kind, p.direction, count(*), sum(p.amount_cents)
    from added p,
    lateral (select provider from attempts
             where (user_id, payment_id, number) = (p.user_id, p.payment_id, p.attempt) limit 1) a
    group by 1, 2, 3, 4, 5;
    return null;
end $$;

create trigger summed after insert on postings referencing new table as added
    execute function sum_postings();

insert into posting_sums (date, provider, rail, kind, direction, count, amount_cents)
select p.date, a.provider, p.rail, p.kind, p.direction, count(*), sum(p.amount_cents)
from postings p,
lateral (select provider from attempts
         where (user_id, payment_id, number) = (p.user_id, p.payment_id, p.attempt) limit 1) a
group by 1, 2, 3, 4, 5;

call refuse_outdated_programs();
