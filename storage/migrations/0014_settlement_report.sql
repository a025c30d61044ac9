-- Finds a day's postings for the settlement report.

create index postings_by_day on postings using brin (date) with (autosummarize = on);
