# promtool test rules etc/prometheus/rules_test.yml
rule_files: [rules.yml]

tests:
  - interval: 1m
    input_series: []
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="DulyDown", severity="page"}', value: 1}

  - interval: 1m
    input_series:
      - series: 'duly_database_up{job="duly",instance="a"}'
        values: 1x100
      - series: 'up{job="duly",instance="b"}'
        values: 0x100
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="DulyProcessDown", severity="ticket"}', value: 1}

  - interval: 1m
    input_series:
      - series: 'duly_database_up{job="duly",instance="a"}'
        values: 0x100
      - series: 'duly_database_up{job="duly",instance="b"}'
        values: 1x4 0x100
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="DulyDatabaseDown", severity="page"}', value: 1}

  - interval: 1m
    input_series:
      - series: 'duly_database_up{job="duly",instance="a"}'
        values: 1x100
      - series: 'duly_shard_owned{shard="3"}'
        values: 1 0 1 1 0x100
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="DulyShardUnowned", severity="page"}', value: 1}

  - interval: 1m
    input_series:
      - series: 'duly_database_up{job="duly",instance="a"}'
        values: 1x100
      - series: 'duly_oldest_due_age_seconds{shard="3"}'
        values: 0+60x100
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples: []
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="DulyReleasesSlow", severity="ticket"}', value: 1}

  - interval: 1m
    input_series:
      - series: 'duly_database_up{job="duly",instance="a"}'
        values: 1x100
      - series: 'duly_provider_request_duration_seconds_count{endpoint="confirm",status="200"}'
        values: 0+100x100
      - series: 'duly_provider_request_duration_seconds_count{endpoint="confirm",status="no_reply"}'
        values: 0+10x20 300+100x80
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="DulyProviderFailing", severity="ticket"}', value: 1}

  - interval: 1m
    input_series:
      - series: 'duly_database_up{job="duly",instance="a"}'
        values: 1x200
      - series: 'duly_ach_debits'
        values: 10x70 1000x130
      - series: 'duly_ach_return_ratio{kind="unauthorized"}'
        values: 0.0045x200
      - series: 'duly_ach_return_ratio{kind="administrative"}'
        values: 0.025x200
      - series: 'duly_ach_return_ratio{kind="overall"}'
        values: 0.1x200
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples: []
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 140m
        exp_samples:
          - {labels: '{alertname="DulyReturnRateHigh", severity="ticket"}', value: 2}

  - interval: 1m
    input_series:
      - series: 'duly_database_up{job="duly",instance="a"}'
        values: 1x100
      - series: 'duly_alerts{kind="releases_held",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="kickoff_late",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="cutoff_near",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="stalled",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="issuer_down",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="certificate_expiring",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="overdue",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="releases_waiting",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="outcome_unknown",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="end_of_day_late",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="acknowledgement_late",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="bank_events_unread",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="file_in_doubt",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="file_unsent",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="stray_charge",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="break",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="account_trouble",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="short_balance",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="return_rate",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="core_down",severity="page"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="approval_waiting",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="exposure_limit",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="dispute",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="card_events_unread",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="rail_held",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="capacity",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="overrides_frequent",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="notices_late",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="bad_rows",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="dead_letters",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="bill_missing",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="bill_shortfall",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="deposit_loop",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="first_leg_closed",severity="ticket"}'
        values: 0 0 1x9
      - series: 'duly_alerts{kind="parked",severity="ticket"}'
        values: 0 0 1x9
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="DulyReleasesHeld", severity="page"}', value: 1}
          - {labels: '{alertname="DulyKickoffLate", severity="page"}', value: 1}
          - {labels: '{alertname="DulyCutoffNear", severity="page"}', value: 1}
          - {labels: '{alertname="DulyStalled", severity="page"}', value: 1}
          - {labels: '{alertname="DulyIssuerDown", severity="page"}', value: 1}
          - {labels: '{alertname="DulyCertificateExpiring", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyOverdue", severity="page"}', value: 1}
          - {labels: '{alertname="DulyReleasesWaiting", severity="page"}', value: 1}
          - {labels: '{alertname="DulyOutcomeUnknown", severity="page"}', value: 1}
          - {labels: '{alertname="DulyEndOfDayLate", severity="page"}', value: 1}
          - {labels: '{alertname="DulyAcknowledgementLate", severity="page"}', value: 1}
          - {labels: '{alertname="DulyBankEventsUnread", severity="page"}', value: 1}
          - {labels: '{alertname="DulyFileInDoubt", severity="page"}', value: 1}
          - {labels: '{alertname="DulyFileUnsent", severity="page"}', value: 1}
          - {labels: '{alertname="DulyStrayCharge", severity="page"}', value: 1}
          - {labels: '{alertname="DulyBreak", severity="page"}', value: 1}
          - {labels: '{alertname="DulyAccountTrouble", severity="page"}', value: 1}
          - {labels: '{alertname="DulyShortBalance", severity="page"}', value: 1}
          - {labels: '{alertname="DulyOriginatorReturnRate", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyCoreDown", severity="page"}', value: 1}
          - {labels: '{alertname="DulyApprovalWaiting", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyExposureLimit", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyDispute", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyCardEventsUnread", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyRailHeld", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyCapacity", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyOverridesFrequent", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyNoticesLate", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyBadRows", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyDeadLetters", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyBillMissing", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyBillShortfall", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyDepositLoop", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyFirstLegClosed", severity="ticket"}', value: 1}
          - {labels: '{alertname="DulyParked", severity="ticket"}', value: 1}
