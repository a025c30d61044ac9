"""Each kind of alert, the most serious first, with its severity and the text that staff see.

A `page` wakes someone, and a `ticket` can wait. Each text says what is wrong and what to do first.
docs/runbook.md has the rest.
"""

from typing import Literal

Severity = Literal["page", "ticket"]

KINDS: dict[str, tuple[Severity, str]] = {
    "releases_held": (
        "page",
        "This database is a restored backup, or a clone of it is running, so the restore hold has "
        "stopped all releases. Stop any clone, enter again what users asked for since the backup, "
        "and then lift the hold, as the runbook describes.",
    ),
    "account_trouble": (
        "page",
        "A provider is refusing Duly's key or your account, in the words shown, so its rails are "
        "held. No payment has failed for it. Put the key or the account right, and Duly lifts the "
        "hold by itself. Payments that are over three days late by then are parked.",
    ),
    "core_down": (
        "page",
        "Your core system is not answering, or is refusing Duly's key, in the words shown. Book "
        "payments and payments that it funds are waiting, and all others go on. Put the core "
        "right, and Duly goes on by itself. Payments that are over three days late are parked.",
    ),
    "short_balance": (
        "page",
        "Your account at the bank has too little for these credits, so they are waiting. Add "
        "money to it, and Duly sends them within a minute. `duly ops forecast` shows what each "
        "day needs. A credit that has waited for three days is parked.",
    ),
    "kickoff_late": (
        "page",
        "A business date is over ten minutes late in opening, so its payments are waiting. `duly "
        "ops days` shows the step that is stuck, and the log says why. Fix that cause. If a "
        "cutoff is near, two operators can open the window with `duly ops override open`.",
    ),
    "cutoff_near": (
        "page",
        "These windows close within two hours, and have payments that have been due for over an "
        "hour. Look for a restore hold, a rail hold, a late kick-off or a shard with no owner. "
        "Payments that miss a window go in the next, which may be a day later.",
    ),
    "stalled": (
        "page",
        "Payments on these rails have been due for ten minutes, and none has been released in that "
        "time. Look in the log for the cause, such as a full disk under the database.",
    ),
    "issuer_down": (
        "page",
        "This process cannot fetch the issuer's signing keys and has none, so it refuses every "
        "call to its APIs. Scheduled payments still go. Run `duly check` for the cause.",
    ),
    "overdue": (
        "page",
        "These payments are past their value date and have not been released. Look for a late "
        "kick-off, a shard with no owner, a restore hold, a rail hold, or a provider that does "
        "not answer.",
    ),
    "releases_waiting": (
        "page",
        "The restore guard cannot list the payments of this rail's provider, so this process "
        "releases nothing on any rail. Check the provider's status page, and that Duly's key for "
        "it is still valid.",
    ),
    "outcome_unknown": (
        "page",
        "The provider has not said what became of these payments. Check its status page, and that "
        "Duly's key for it is still valid. Duly keeps asking, so do not pay them by hand.",
    ),
    "end_of_day_late": (
        "page",
        "A business date is over two hours late in closing. `duly ops days` shows the step that "
        "it is waiting at. Fix what that step is waiting for. The next date opens regardless.",
    ),
    "acknowledgement_late": (
        "page",
        "These windows still have unacknowledged payments 30 minutes after their hard cutoffs. "
        "Ask the bank whether it received the payments.",
    ),
    "bank_events_unread": (
        "page",
        "A bank's events or files have not been read for 30 minutes, so returns and notifications "
        "of change are being missed. The log says which provider is at fault, and why. Once that "
        "is fixed, Duly reads all that it missed.",
    ),
    "file_in_doubt": (
        "page",
        "Duly cannot tell whether the bank has these Nacha files. Ask the bank. Then run `duly "
        "ops file-sent` for each file that it has, and `duly ops file-resend` for each that it "
        "does not.",
    ),
    "file_unsent": (
        "page",
        "These Nacha files have waited over five minutes and have not reached the bank. The log "
        "says why. Fix that cause, or run `duly ops file-take` and upload each file by hand.",
    ),
    "stray_charge": (
        "page",
        "A clone or a lost database made payments that are cancelled or already paid here. `duly "
        "ops strays` lists them. Refund each at the provider or accept it, and then resolve the "
        "stray.",
    ),
    "break": (
        "page",
        "Duly's records and a provider's disagree, or money is not where it should be. `duly ops "
        "breaks` says what is wrong in each case. Fix it, and then resolve the break with a "
        "reason.",
    ),
    "dispute": (
        "ticket",
        "Cardholders have disputed these payments. Give your evidence at the card provider by the "
        "time shown, or the dispute is lost. `duly ops disputes` lists them with their payments.",
    ),
    "card_events_unread": (
        "ticket",
        "The card provider's events have not been read for two hours, so disputes and failed "
        "refunds are being missed. The log says why, and `duly check` tests the key. Once that is "
        "fixed, Duly reads all that it missed.",
    ),
    "rail_held": (
        "ticket",
        "An operator has placed a hold on these rails, so nothing is released on them. `duly ops "
        "holds` says who and why. Run `duly ops lift` when payments may go again.",
    ),
    "approval_waiting": (
        "ticket",
        "These batches and payments must be approved within two hours, or have missed their "
        "cutoffs. `duly ops approvals` lists them. Have the originator's second person approve "
        "each, or approve it yourself.",
    ),
    "exposure_limit": (
        "ticket",
        "These users' ACH payments are waiting, because they would go over their exposure limits. "
        "They go once earlier payments make room, or once the service raises the limit. Those "
        "that have waited for three days are parked.",
    ),
    "capacity": (
        "ticket",
        "These windows have more payments than the provider's rate limit lets through before "
        "their cutoffs. `duly ops forecast` has the figures. Release the payments earlier, or ask "
        "the provider to raise the limit.",
    ),
    "return_rate": (
        "ticket",
        "These originators' ACH returns have reached four fifths of a level that Nacha sets, or "
        "are over it. `duly ops return-rates` has the figures. Find out why the debits come back, "
        "and call your bank before it calls you.",
    ),
    "overrides_frequent": (
        "ticket",
        "Operators have overridden a window or a step at least three times in 30 days. `duly ops "
        "overrides` lists the overrides with their reasons. Fix what made them necessary.",
    ),
    "notices_late": (
        "ticket",
        "Notices have waited over an hour to be delivered. The log says why. Check the mail "
        "server and the webhook endpoints.",
    ),
    "certificate_expiring": (
        "ticket",
        "This process's TLS certificate has expired, or will within thirty days. Renew it, and "
        "restart the process.",
    ),
    "bad_rows": (
        "ticket",
        "These rows could not be read or worked on, and were passed over so that "
        "others could go on. Their users may miss reminders or changes of date. Search the log "
        "for each id, and correct its row.",
    ),
    "dead_letters": (
        "ticket",
        "Duly has given up delivering these notices, so their users may not have been told. Fix "
        "the address or the endpoint and replay them, or discard them.",
    ),
    "bill_missing": (
        "ticket",
        "These schedules expected a bill and have had none, so they are paying nothing. Check "
        "that your backend is still sending bill events, or close the schedules.",
    ),
    "bill_shortfall": (
        "ticket",
        "These schedules' bills were increased after their payments had gone. Duly does not pay "
        "the difference, and has told the payers to. The alert ends with the next bill, or when "
        "the bill is revised down to what was paid.",
    ),
    "deposit_loop": (
        "ticket",
        "These schedules' deposit triggers seem to be passing the same money round, so Duly has "
        "stopped them. Have your backend give `payment_id` with each deposit that Duly made, and "
        "then resume the schedules.",
    ),
    "first_leg_closed": (
        "ticket",
        "These schedules follow a schedule that is closed, so they get no new payments. If the "
        "closed schedule was made again, make a schedule that follows the new one. Close each of "
        "these once its last payment has gone.",
    ),
    "parked": (
        "ticket",
        "These payments are parked, and will not be paid until someone acts. Each has a reason, "
        "which the runbook explains. Fix the cause and release the payment, or cancel it.",
    ),
}
