-- name: page_sent
with page as (
    select user_id, payment_id, number, direction, outcome, request from attempts
    where rail = 'ach' and business_date = $1 and (user_id, payment_id, number) > ($2, $3, $4)
    order by 1, 2, 3 limit $5
)
select last.*, coalesce(request #>> '{company,id}', '') as company_id,
       coalesce(max(request #>> '{company,name}'), '') as company_name,
       count(*) filter (where direction = 'debit'
                          and coalesce(outcome, '') not in ('failed', 'parked'))
from page, (select user_id, payment_id, number from page order by 1 desc, 2 desc, 3 desc limit 1) last
group by 1, 2, 3, 4;

-- name: clear_day
delete from debits_sent where business_date = $1;

-- name: save_sent
insert into debits_sent (business_date, company_id, company_name, count)
select $1, * from unnest($2::text[], $3::text[], $4::bigint[]) as sent (id, name, count)
where count > 0
on conflict (business_date, company_id) do update set count = excluded.count;

-- name: add_adopted
insert into debits_sent (business_date, company_id, company_name, count)
select business_date, coalesce(request #>> '{company,id}', ''),
       coalesce(request #>> '{company,name}', ''), 1
from attempts
where (user_id, payment_id, number) = ($1, $2, $3)
on conflict (business_date, company_id) do update set count = debits_sent.count + 1;

-- name: prune
with pruned as (
    delete from debits_returned where (returned_on, number) in (
        select returned_on, number from debits_returned where returned_on < $1 limit $2)
    returning 1
)
select count(*) from pruned;

-- name: since
with sent as (
    select case company_id when $2 then '' else company_id end as company_id,
           (array_agg(company_name order by business_date desc))[1] as name, sum(count) as count
    from debits_sent where business_date >= $1 group by 1
), returned as (
    select company_id, jsonb_object_agg(code, count) as by_code
    from (select case company_id when $2 then '' else company_id end as company_id, code, count(*)
          from debits_returned where returned_on >= $1 group by 1, 2) codes
    group by 1
)
select nullif(company_id, '') as company_id, case when company_id <> '' then name end as company_name,
       coalesce(count, 0)::bigint as debits, coalesce(by_code, '{}') as returns
from sent full join returned using (company_id) order by 1 nulls first;
