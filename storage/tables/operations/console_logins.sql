-- name: begin
with expired as (delete from console_logins where expires_at < now())
insert into console_logins (expires_at) values (now() + $1::interval) returning id;

-- name: is_open
select exists (select from console_logins where id = $1);

-- name: end
delete from console_logins where id = $1;

-- name: claim_form
with expired as (delete from console_forms where sent_at < now() - interval '1 day')
insert into console_forms (digest) values ($1) on conflict do nothing returning true;

-- name: result_of
select result from console_forms where digest = $1;

-- name: finish_form
update console_forms set result = $2 where digest = $1;

-- name: forget_form
delete from console_forms where digest = $1;
