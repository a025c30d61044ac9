-- name: page
select * from (
    select number, at, actor, changed, change_type(subject, changed, is_creation or is_first) as type,
           (select coalesce(jsonb_object_agg(name, was.value), '{}')
            from jsonb_object_keys(c.changed) as name,
            lateral (select changed -> name as value from changes
                     where user_id = $1 and subject = $2 and subject_id = $3 and number < c.number
                       and changed ? name
                     order by number desc limit 1) was) as previous
    from changes c,
    lateral (select not exists (select from changes
                                where user_id = $1 and subject = $2 and subject_id = $3
                                  and number < c.number)) first (is_first)
    where user_id = $1 and subject = $2 and subject_id = $3 and number > $4 and actor <> 'rekey'
) shown
where type is not null order by number limit $5;
