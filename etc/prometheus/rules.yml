# `page` should wake someone, and `ticket` can wait for the morning.
# Put the address of your copy of the docs in front of each runbook_url.
groups:
  - name: duly
    rules:
      - alert: DulyDown
        expr: absent(duly_database_up{job="duly"})
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No daemon answers, so nothing is being paid.
          runbook_url: docs/runbook.md#no-daemon-answers
      - alert: DulyProcessDown
        expr: up{job="duly"} == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: One process does not answer.
          runbook_url: docs/runbook.md#no-daemon-answers
      - alert: DulyDatabaseDown
        expr: max(duly_database_up) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No daemon can reach the database, so nothing is being paid.
          runbook_url: docs/runbook.md#the-database-is-down
      - alert: DulyShardUnowned
        expr: max by (shard) (duly_shard_owned) == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: A shard has no owner, so its users' payments wait.
          runbook_url: docs/runbook.md#a-shard-has-no-owner
      - alert: DulyReleasesSlow
        expr: max(duly_oldest_due_age_seconds) > 3600
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Payments have been due for over an hour.
          runbook_url: docs/runbook.md#releases-are-slow
      - alert: DulyProviderFailing
        expr: >
          sum by (endpoint) (rate(duly_provider_request_duration_seconds_count{status=~"no_reply|401|403|5.."}[5m]))
          / sum by (endpoint) (rate(duly_provider_request_duration_seconds_count[5m])) > 0.2
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Over a fifth of the calls to a provider fail.
          runbook_url: docs/runbook.md#a-provider-is-failing
      - alert: DulyReturnRateHigh
        expr: >
          (max by (kind) (duly_ach_return_ratio{kind="unauthorized"}) > 0.004
           or max by (kind) (duly_ach_return_ratio{kind="administrative"}) > 0.024
           or max by (kind) (duly_ach_return_ratio{kind="overall"}) > 0.12)
          and on () max(duly_ach_debits) >= 250
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: An ACH return rate is past four fifths of Nacha's limit.
          runbook_url: docs/runbook.md#return-rates

  # Duly works these out from the database, each after its own delay, in every process alike.
  - name: duly-watchdog
    rules:
      - alert: DulyReleasesHeld
        expr: max(duly_alerts{kind="releases_held"}) > 0
        labels: {severity: page}
        annotations:
          summary: A restore hold is in force, so no payment is released.
          runbook_url: docs/runbook.md#releases_held
      - alert: DulyKickoffLate
        expr: max(duly_alerts{kind="kickoff_late"}) > 0
        labels: {severity: page}
        annotations:
          summary: A business date has not opened.
          runbook_url: docs/runbook.md#kickoff_late
      - alert: DulyCutoffNear
        expr: max(duly_alerts{kind="cutoff_near"}) > 0
        labels: {severity: page}
        annotations:
          summary: Payments that have long been due are about to miss their window.
          runbook_url: docs/runbook.md#cutoff_near
      - alert: DulyStalled
        expr: max(duly_alerts{kind="stalled"}) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: Payments are due, and none is being released.
          runbook_url: docs/runbook.md#stalled
      - alert: DulyIssuerDown
        expr: max(duly_alerts{kind="issuer_down"}) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: A process has no signing keys, so it refuses every call.
          runbook_url: docs/runbook.md#issuer_down
      - alert: DulyOverdue
        expr: max(duly_alerts{kind="overdue"}) > 0
        labels: {severity: page}
        annotations:
          summary: Payments are past their value date and not released.
          runbook_url: docs/runbook.md#overdue
      - alert: DulyReleasesWaiting
        expr: max(duly_alerts{kind="releases_waiting"}) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: A process cannot check Duly's records against a provider's, so it releases nothing.
          runbook_url: docs/runbook.md#releases_waiting
      - alert: DulyOutcomeUnknown
        expr: max(duly_alerts{kind="outcome_unknown"}) > 0
        labels: {severity: page}
        annotations:
          summary: A provider has not said what became of some payments.
          runbook_url: docs/runbook.md#outcome_unknown
      - alert: DulyEndOfDayLate
        expr: max(duly_alerts{kind="end_of_day_late"}) > 0
        labels: {severity: page}
        annotations:
          summary: A business date has not closed.
          runbook_url: docs/runbook.md#end_of_day_late
      - alert: DulyAcknowledgementLate
        expr: max(duly_alerts{kind="acknowledgement_late"}) > 0
        labels: {severity: page}
        annotations:
          summary: A rail has not acknowledged a window's payments.
          runbook_url: docs/runbook.md#acknowledgement_late
      - alert: DulyBankEventsUnread
        expr: max(duly_alerts{kind="bank_events_unread"}) > 0
        labels: {severity: page}
        annotations:
          summary: The bank's events are not being read, so returns are not recorded.
          runbook_url: docs/runbook.md#bank_events_unread
      - alert: DulyFileInDoubt
        expr: max(duly_alerts{kind="file_in_doubt"}) > 0
        labels: {severity: page}
        annotations:
          summary: Duly does not know whether the bank has a Nacha file.
          runbook_url: docs/runbook.md#file_in_doubt
      - alert: DulyFileUnsent
        expr: max(duly_alerts{kind="file_unsent"}) > 0
        labels: {severity: page}
        annotations:
          summary: A Nacha file has not reached the bank.
          runbook_url: docs/runbook.md#file_unsent
      - alert: DulyStrayCharge
        expr: max(duly_alerts{kind="stray_charge"}) > 0
        labels: {severity: page}
        annotations:
          summary: A provider made a payment that Duly has as cancelled or already paid.
          runbook_url: docs/runbook.md#stray_charge
      - alert: DulyBreak
        expr: max(duly_alerts{kind="break"}) > 0
        labels: {severity: page}
        annotations:
          summary: Duly's records and a provider's disagree.
          runbook_url: docs/runbook.md#break
      - alert: DulyAccountTrouble
        expr: max(duly_alerts{kind="account_trouble"}) > 0
        labels: {severity: page}
        annotations:
          summary: A provider refuses Duly's key or your account, so its rails are held.
          runbook_url: docs/runbook.md#account_trouble
      - alert: DulyShortBalance
        expr: max(duly_alerts{kind="short_balance"}) > 0
        labels: {severity: page}
        annotations:
          summary: Your account at the bank is short, so credits are waiting.
          runbook_url: docs/runbook.md#short_balance
      - alert: DulyCoreDown
        expr: max(duly_alerts{kind="core_down"}) > 0
        labels: {severity: page}
        annotations:
          summary: The core system is not answering, so its payments are waiting.
          runbook_url: docs/runbook.md#core_down
      - alert: DulyApprovalWaiting
        expr: max(duly_alerts{kind="approval_waiting"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: A batch or a payment needs approval before its cutoff.
          runbook_url: docs/runbook.md#approval_waiting
      - alert: DulyExposureLimit
        expr: max(duly_alerts{kind="exposure_limit"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: Payments are waiting for room in an exposure limit.
          runbook_url: docs/runbook.md#exposure_limit
      - alert: DulyDispute
        expr: max(duly_alerts{kind="dispute"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: A card payment is disputed, and evidence is due.
          runbook_url: docs/runbook.md#dispute
      - alert: DulyOriginatorReturnRate
        expr: max(duly_alerts{kind="return_rate"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: An originator's ACH return rate is near or over Nacha's level.
          runbook_url: docs/runbook.md#return_rate
      - alert: DulyCardEventsUnread
        expr: max(duly_alerts{kind="card_events_unread"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: Disputes and failed refunds are not being read.
          runbook_url: docs/runbook.md#card_events_unread
      - alert: DulyRailHeld
        expr: max(duly_alerts{kind="rail_held"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: An operator has placed a rail hold, so that rail's payments wait.
          runbook_url: docs/runbook.md#rail_held
      - alert: DulyCapacity
        expr: max(duly_alerts{kind="capacity"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: A window has more payments than can be sent before its cutoff.
          runbook_url: docs/runbook.md#capacity
      - alert: DulyOverridesFrequent
        expr: max(duly_alerts{kind="overrides_frequent"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: Operators have overridden a cutoff or a step three times in 30 days.
          runbook_url: docs/runbook.md#overrides_frequent
      - alert: DulyNoticesLate
        expr: max(duly_alerts{kind="notices_late"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: Notices have waited for over an hour.
          runbook_url: docs/runbook.md#notices_late
      - alert: DulyBadRows
        expr: max(duly_alerts{kind="bad_rows"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: Some rows could not be read or worked on, and were passed over.
          runbook_url: docs/runbook.md#bad_rows
      - alert: DulyDeadLetters
        expr: max(duly_alerts{kind="dead_letters"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: Some notices could not be delivered, and are now dead letters.
          runbook_url: docs/runbook.md#dead_letters
      - alert: DulyBillMissing
        expr: max(duly_alerts{kind="bill_missing"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: An expected bill has not come.
          runbook_url: docs/runbook.md#bill_missing
      - alert: DulyBillShortfall
        expr: max(duly_alerts{kind="bill_shortfall"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: A bill was raised after its payment had gone.
          runbook_url: docs/runbook.md#bill_shortfall
      - alert: DulyDepositLoop
        expr: max(duly_alerts{kind="deposit_loop"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: Deposit triggers were passing the same money round, and have stopped.
          runbook_url: docs/runbook.md#deposit_loop
      - alert: DulyFirstLegClosed
        expr: max(duly_alerts{kind="first_leg_closed"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: A schedule is triggered by another schedule that is closed.
          runbook_url: docs/runbook.md#first_leg_closed
      - alert: DulyCertificateExpiring
        expr: max(duly_alerts{kind="certificate_expiring"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: A TLS certificate expires within thirty days.
          runbook_url: docs/runbook.md#certificate_expiring
      - alert: DulyParked
        expr: max(duly_alerts{kind="parked"}) > 0
        labels: {severity: ticket}
        annotations:
          summary: Payments are parked, and wait for an operator.
          runbook_url: docs/runbook.md#parked
