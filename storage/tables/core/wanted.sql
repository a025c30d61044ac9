-- The credits of an instruction that are due by $4, and that nothing but their funding holds back.
select p.* from payments_of($1, $2, $3) p join users u on u.id = $1
where state = 'warehoused' and direction = 'credit' and rail <> 'book' and core_account_id is not null
  and not is_funded and not dismissed and reason is distinct from 'paused'
  and (reason in ('awaiting_core', 'awaiting_deposit')
       or release_at <= $4 and is_out_of_line(reason) is not true
          and (u.status = 'active' or kind <> 'payment' and u.status = 'closed'))
  and u.status <> 'frozen'
  and case when u.approval_over_cents is null or kind <> 'payment' then true
           else not awaits_approval($1, batch_id, p.id, amount_cents) end
