-- name: credit_schedules
select 'schedule' as kind, user_id, id, rail, reference, false as has_addenda from schedules
where (user_id, id) > ($1, $2) and status = 'active' and direction = 'credit' and reference is not null
order by user_id, id limit $3;

-- name: credit_payments
select 'payment' as kind, user_id, id, rail, reference, sealed_addenda is not null as has_addenda
from payments
where (user_id, id) > ($1, $2) and state in ('warehoused', 'parked') and direction = 'credit'
  and reference is not null and company ->> 'entry_class' is distinct from 'CIE'
order by user_id, id limit $3;

-- name: telephone_schedules
select 'schedule' as kind, s.user_id, s.id, s.rail, s.reference, false as has_addenda
from schedules s join payment_methods m on m.user_id = s.user_id and m.id = s.payment_method_id
where (s.user_id, s.id) > ($1, $2) and s.status = 'active' and s.rail = 'ach' and s.direction = 'debit'
  and m.mandate ->> 'how' = 'phone' and m.holder_type <> 'business'
order by s.user_id, s.id limit $3;

-- name: telephone_payments
select 'payment' as kind, p.user_id, p.id, p.rail, p.reference, false as has_addenda
from payments p join payment_methods m on m.user_id = p.user_id and m.id = p.payment_method_id
where (p.user_id, p.id) > ($1, $2) and p.state in ('warehoused', 'parked') and p.rail = 'ach'
  and p.direction = 'debit' and p.kind = 'payment' and p.schedule_id is null and p.batch_id is null
  and m.mandate ->> 'how' = 'phone' and m.holder_type <> 'business'
order by p.user_id, p.id limit $3;
