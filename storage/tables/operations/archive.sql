-- name: describe
select pg_relation_size($1::text::regclass) / current_setting('block_size')::bigint as pages,
       string_agg(quote_ident(attname), ', ') as columns
from pg_attribute where attrelid = $1::text::regclass and attnum > 0 and not attisdropped;

-- name: take_turn
select pg_advisory_xact_lock(hashtext('duly.archive'));

-- name: old_attempts
-- A return changes a settled attempt, and first locks its payment.
select a.ctid from only attempts a,
lateral (select from payments where user_id = a.user_id and id = a.payment_id
         for no key update skip locked) p
where a.ctid >= $1 and a.ctid < $2 and outcome is not null and coalesce(finished_at, claimed_at) < $3;

-- name: old_payment_history
select ctid from only payment_history where ctid >= $1 and ctid < $2 and at < $3;

-- name: old_postings
select ctid from only postings where ctid >= $1 and ctid < $2 and posted_at < $3;

-- name: old_outbox
select ctid from only outbox where ctid >= $1 and ctid < $2 and fanned_out and created_at < $3;

-- name: copy
insert into archived_{table} ({columns})
select {columns} from only {table} where ctid = any($1) on conflict do nothing;

-- name: delete
delete from only {table} where ctid = any($1);

-- name: analyze
analyze archived_{table};

-- name: may_use_tablespace
select exists (select from pg_tablespace where spcname = $1 and has_tablespace_privilege(oid, 'create'));

-- name: moves_to_tablespace
select format('alter %s %s set tablespace %I', case relkind when 'i' then 'index' else 'table' end,
              oid::regclass, $2::text) as statement
from pg_class left join pg_index on indexrelid = oid
where coalesce(indrelid, oid) = any($1::text[]::regclass[])
  and coalesce(nullif(reltablespace, 0),
               (select dattablespace from pg_database where datname = current_database()))
      <> (select oid from pg_tablespace where spcname = $2);
