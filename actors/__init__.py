"""Everything that decides and acts. A payment's path begins in `pipeline/`.

Each of these imports only from those below it:

    engine.py        starts and stops all the tasks of one daemon
    operations/      alerts, the audit, the forecast, statements and the books
    business_day/    kick-off, cutoffs, end of day and reconciliation
    recovery/        the restore guard
    notifications/   delivery from the outbox, and reminders
    processors/      one folder for each provider
    pipeline/        the steps that every payment takes
    commands/        what users and operators ask for
    rules/           pure decisions
    runtime/         leases, leased jobs and grouped commits
"""
