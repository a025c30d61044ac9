-- name: forget
delete from user_terms where user_id = any($1);

-- name: add
insert into user_terms (term, user_id) select * from unnest($1::bytea[], $2::text[]);

-- name: find
-- The first term leads, and each of the others is looked up for its users alone.
select * from users where id = any(array(
    select id from (
        select id from users where lower(id) = lower($1)
        union
        select user_id from user_terms where term = any($2)
        union
        (select user_id from user_terms found
         where term = ($3::bytea[])[1] and user_id > $4
           and cardinality($3) = (select count(*) from user_terms
                                  where term = any($3) and user_id = found.user_id)
         order by user_id limit $5)) matching
    where id > $4 order by id limit $5))
order by id;

-- name: take_without_terms
with taken as (
    delete from users_without_terms
    where id = any(array(select id from users_without_terms limit $1 for update skip locked))
    returning id
)
select * from users where id in (select id from taken) order by id for no key update;

-- name: any_without_terms
select exists (select from users_without_terms);

-- name: status_change
select at, actor,
       (select detail ->> 'reason' from audit_log
        where action in ('freezeUser', 'unfreezeUser') and detail ->> 'user_id' = $1
          and actor = change.actor
        order by number desc limit 1) as reason
from changes change
where user_id = $1 and subject = 'users' and subject_id = $1 and changed ? 'status'
order by number desc limit 1;

-- name: id_as_stored
select case when count(*) = 1 then min(id) else $1 end from users where lower(id) = lower($1);
