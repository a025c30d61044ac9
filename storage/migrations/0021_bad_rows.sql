-- Rows that a loop has passed over, so that the others could go on. The log says why.
create table bad_rows (
    user_id text not null,
    id text not null,
    first_seen_at timestamptz not null,
    last_seen_at timestamptz not null,
    primary key (user_id, id)
);

call refuse_outdated_programs();
