"""Proof that the checks can fail: break one safeguard at a time, and see which test notices."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.rig.extras import ROOT
from tests.rig.options import one_of

_COPIED = ("actors", "daemon", "gateway", "storage", "timers", "tests")
_UNKNOWN = "tests/actors/test_unknown_outcomes.py"
_PAYING = "tests/actors/test_paying.py"
_SIMULATION = "tests/test_simulation.py::test_a_short_simulation_pays_what_was_meant"
_WITH_INCREASE, _WITH_FILES = f"{_SIMULATION}[increase]", f"{_SIMULATION}[files]"
_NO_SECOND_LOOK = (
    "actors/processors/nacha/outbound/file_builder.py",
    "            if now.blocking_reason\n",
    "            if False\n",
)


@dataclass(frozen=True)
class Mutation:
    name: str
    path: str
    old: str
    new: str
    tests: tuple[str, ...]
    also: tuple[tuple[str, str, str], ...] = ()  # where a second safeguard would make up for it

    @property
    def edits(self):
        return ((self.path, self.old, self.new), *self.also)


MUTATIONS = (
    Mutation(
        "confirm before the id is committed",
        "actors/processors/stripe/confirmation.py",
        "        if not await self.commit_ref(submitted):",
        "        await self._confirm(card, ref)\n        if not await self.commit_ref(submitted):",
        (f"{_UNKNOWN}::test_a_stalled_owner_that_wakes_after_a_takeover_confirms_nothing",),
    ),
    Mutation(
        "a timeout treated as a decline",
        "actors/processors/stripe/confirmation.py",
        "                raise\n",
        "                declined = results.declined(card.attempt, BankReason.DECLINED)\n"
        "                await self._deps.settler.record(declined)\n",
        (
            f"{_UNKNOWN}::test_each_payment_is_charged_once_or_declined_whatever_the_provider_does"
            "[lost_replies]",
            _WITH_INCREASE,
        ),
    ),
    Mutation(
        "no epoch check",
        "storage/tables/payments/warehouse.sql",
        "as mine (shard, epoch) using (shard, epoch)",
        "as mine (shard, epoch) using (shard)",
        (
            "tests/actors/test_leases.py::"
            "test_an_owner_that_has_not_noticed_losing_its_lease_claims_nothing",
        ),
    ),
    Mutation(
        "no state check in the claim",
        "storage/tables/payments/warehouse.sql",
        "and version = key.version\n           and (state = 'warehoused' and release_at <= $4)",
        "and ($4::timestamptz is not null)",
        (f"{_PAYING}::test_a_timer_for_a_payment_that_has_since_changed_pays_nothing",),
    ),
    Mutation(
        "no restore guard",
        "actors/recovery/restore_guard.py",
        "(p for p in self._deps.processors if only in (None, p.clearance))",
        "()",
        (
            "tests/actors/test_restore_guard.py::"
            "test_what_was_paid_since_the_backup_is_adopted_and_not_paid_again",
        ),
    ),
    Mutation(
        "no revalidation",
        "actors/rules/release.py",
        "    if standing.paid_elsewhere:",
        "    return None\n    if standing.paid_elsewhere:",
        (f"{_PAYING}::test_a_frozen_users_payment_is_parked_until_an_operator_releases_it",),
    ),
    Mutation(
        "no sanctions screening at release",
        "actors/rules/release.py",
        "    if context.sanctioned:",
        "    if False:",
        (
            "tests/actors/test_sanctions.py::"
            "test_a_payee_listed_after_intake_is_parked_and_a_false_match_is_remembered",
            _WITH_INCREASE,
        ),
    ),
    Mutation(
        "a restore that places no hold",
        "storage/tables/installation/restore_holds.sql",
        "insert into restore_holds (evidence) values ($1) on conflict do nothing returning id",
        "select $1::text",
        (_WITH_INCREASE,),
    ),
    Mutation(
        "healthy payments parked",
        "actors/rules/release.py",
        "    if context.sanctioned:",
        "    if context.sanctioned or payment.amount_cents % 7 == 0:",
        (_WITH_INCREASE,),
    ),
    Mutation(
        "a payroll's entry not known when it comes again",
        "actors/commands/batches/entries.py",
        "if other.state not in UNPAID and dates & dates_of(other)",
        "if False",
        ("tests/daemon/test_batches.py::test_entries_that_come_again_corrected_are_refused",),
    ),
    Mutation(
        "a file that has vanished is sent again",
        "actors/processors/nacha/outbound/upload.py",
        "await move(nacha, file, FileState.IN_DOUBT, _ACTOR, why",
        "await move(nacha, file, FileState.READY, _ACTOR, why",
        (
            "tests/actors/test_nacha_files.py::"
            "test_a_file_that_vanishes_is_never_sent_again_but_by_an_operator",
        ),
    ),
    # Until it has left, it can be stopped.
    Mutation(
        "a debit by file decided hours before its file",
        "actors/rules/timing/open_windows.py",
        " or session.awaits_file(self._now)",
        "",
        (
            "tests/actors/test_nacha_decisions.py::"
            "test_any_stop_or_change_before_the_file_is_made_applies[warehoused]",
        ),
        also=(
            _NO_SECOND_LOOK,
            (
                "actors/processors/nacha/outbound/windows.py",
                "        window.soft_cutoff,\n",
                "        window.opens_at,\n",
            ),
        ),
    ),
    Mutation(
        "no second look as a file is made",
        *_NO_SECOND_LOOK,
        (
            "tests/actors/test_nacha_decisions.py::"
            "test_any_stop_or_change_before_the_file_is_made_applies[released]",
        ),
    ),
    # What looks like a repeat is refused.
    Mutation(
        "a corrected payroll taken as a new one",
        "actors/commands/batches/comparison.py",
        "            if 2 * (repeated :=",
        "            if 0 * (repeated :=",
        (_WITH_INCREASE,),
    ),
    Mutation(
        "a card payment made now is retried",
        "actors/rules/retries.py",
        "    return payment.rail is not Rail.CARD or payment.release_at > now",
        "    return True",
        (_WITH_INCREASE,),
    ),
    # Nothing owed ends in silence.
    Mutation(
        "a pause that skips a payment before it is due",
        "actors/rules/schedules/pauses.py",
        " and due_at(payment, schedule) <= now",
        " and payment.release_at <= now",
        (_WITH_INCREASE,),
    ),
    Mutation(
        "a bill corrected to nothing stays cancelled",
        "actors/rules/conditions/bills.py",
        "    if not by_a_correction or payment.dismissed:",
        "    if True:",
        (_WITH_INCREASE,),
    ),
    Mutation(
        "a credit sent before its funding is confirmed",
        "actors/rules/sending/core_steps.py",
        "return 0 < position.wanted_cents <= position.free_cents",
        "return 0 < position.wanted_cents",
        (_WITH_INCREASE,),
    ),
    Mutation(
        "a refund repeated without listing first",
        "actors/processors/stripe/refunds.py",
        "            if await self.find(attempt):",
        "            if attempt.provider_ref and await self.find(attempt):",
        (_WITH_INCREASE,),
    ),
    # Whoever set the terms owns them.
    Mutation(
        "a payer may change the service's terms",
        "actors/rules/ownership.py",
        "    if names and (funds_credit or not terms.payer_may_edit):",
        "    if names and funds_credit:",
        (_WITH_INCREASE,),
    ),
    Mutation(
        "a debit raised with no notice",
        "actors/commands/consent.py",
        "    if user_tx.by_payer or refusal is None:",
        "    if True:",
        (
            "tests/daemon/test_terms.py::test_the_service_raises_a_consumers_debit_only_with_notice_or_consent",
            _WITH_FILES,
        ),
    ),
    # Never guess about money.
    Mutation(
        "a reference cut to fit",
        "gateway/remittance.py",
        'in_ascii(request.reference or "")',
        'in_ascii(request.reference or "")[:IDENTIFICATION_WIDTH]',
        (_WITH_FILES,),
    ),
)


@cache
def first_failure(folder, test):
    """Returns pytest's line about it. Code that does not even load proves nothing."""
    command = [sys.executable, "-m", "pytest", "-xq", "--tb=no", "-p", "no:cacheprovider", test]
    wide = os.environ | {"COLUMNS": "300", "PYTHONPATH": str(folder)}
    done = subprocess.run(command, cwd=folder, env=wide, capture_output=True, text=True)
    failed = re.search(r"^FAILED (.+)$", done.stdout, re.MULTILINE)
    assert done.returncode == bool(failed), done.stdout
    return failed and failed[1]


def catchers(mutation):
    """The tests that fail with this mutation, and pass without it."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in _COPIED:
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.pyc"))
        shutil.copy(ROOT / "pyproject.toml", folder)
        for path, old, new in mutation.edits:
            text = (folder / path).read_text()
            assert text.count(old) == 1, f"{path} has changed"
            (folder / path).write_text(text.replace(old, new))
        failures = {test: first_failure(folder, test) for test in mutation.tests}
    return [line for test, line in failures.items() if line and not first_failure(ROOT, test)]


def main():
    named = {mutation.name: mutation for mutation in MUTATIONS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", type=one_of(named), metavar="NAME", help="default: all")
    names, survivors = parser.parse_args().names or list(named), 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name, found in zip(names, pool.map(catchers, map(named.get, names)), strict=True):
            survivors += not found
            print(name, *(found or ["NOT CAUGHT"]), sep="\n    ", flush=True)
    return bool(survivors)


if __name__ == "__main__":
    sys.exit(main())
