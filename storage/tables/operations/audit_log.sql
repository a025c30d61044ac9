-- name: begin_action
insert into audit_log (actor, action, subject) values ($1, $2, $3) returning number;

-- name: conclude_action
update audit_log set outcome = $2, detail = $3 where number = $1;

-- name: actions
select * from audit_log
where number < coalesce($1::bigint, 9223372036854775807)
  and (at at time zone $3::text)::date
      between coalesce($4::date, '-infinity') and coalesce($5::date, 'infinity')
  and ($6::text is null or lower($6) in (lower(actor), lower(substr(actor, strpos(actor, ':') + 1))))
  and ($7::text is null or lower(action) = lower($7))
  and ($8::text is null or outcome = $8)
order by number desc limit $2;

-- name: about
select * from audit_log
where lower(substring(subject from '[0-9a-fA-F-]{36}')) = $1::uuid::text and action <> all($2)
order by number desc limit 100;
