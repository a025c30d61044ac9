"""What operators use to watch Duly and to keep their books.

`alerts` names each kind of alert, and `alert_monitor` finds those that are firing. `audit`,
`audit_log_file`, `books`, `forecast`, `long_references`, `return_rates`, `settlement_report` and
`statements` are reports, which change nothing. `housekeeping` keeps the busy tables small.
"""
