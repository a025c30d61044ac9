-- The schedules that may have a second date by $1. One date a month is over three weeks from the next.
select * from schedules
where status = 'active' and trigger is null and next_due <= $1 and series -> 'repeat' <> 'null'
  and (next_due + 21 <= $1 or retimed_at is not null
       or (series @@ '$.repeat.every == "month" && $.kept.size() == 0
       && $.repeat.days.size() <= 1 && $.repeat.weekdays.size() <= 1
       && $.repeat.business_days.size() <= 1 && ($.repeat.weekdays == null || $.repeat.nth != null)') is not true)
