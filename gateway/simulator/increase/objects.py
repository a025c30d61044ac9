"""Increase's accounts, transfers and prenotes, and what happens to them as time passes.

Nothing runs in the background. Each object has the time of its next change, and every request
first makes the changes whose time has come, dated as they would have been.
"""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

from gateway.simulator import fed_calendar
from gateway.simulator.increase import parameters
from gateway.simulator.increase.ledger import BankLedger, Json
from gateway.simulator.increase.parameters import IncreaseError

TRANSFERS = ("ach_transfer", "wire_transfer", "fednow_transfer")

_RETURN_CODES = {
    "insufficient_fund": "R01",
    "account_closed": "R02",
    "no_account": "R03",
    "authorization_revoked_by_customer": "R07",
    "payment_stopped": "R08",
    "uncollected_funds": "R09",
    "customer_advised_unauthorized_improper_ineligible_or_incomplete": "R10",
    "customer_advised_not_within_authorization_terms": "R11",
    "account_sold_to_another_dfi": "R12",
    "invalid_ach_routing_number": "R13",
    "representative_payee_deceased_or_unable_to_continue_in_that_capacity": "R14",
    "beneficiary_or_account_holder_deceased": "R15",
    "file_record_edit_criteria": "R17",
}
# By an account number's last four digits: the return, and how many business days it takes.
_RETURNS = {
    "7701": ("insufficient_fund", 2),
    "7702": ("account_closed", 2),
    "7707": ("authorization_revoked_by_customer", 15),
    "7711": ("insufficient_fund", 2),  # but not when presented again
}
_RECOVERS, _CORRECTED, _REFUSED = "7711", "7750", "7799"
_REJECTED, _REJECTED_IN_REVIEW = "7790", "7791"
_HOLD = "inbound_funds_hold"
_ACH_DELAY = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class Bank:
    """One request's view of the simulated bank, at the sandbox's time."""

    ledger: BankLedger
    now: datetime
    acknowledgement_delay: timedelta
    is_closed: bool = False

    def create(self, kind: str, form: parameters.Parameters, key: str | None) -> Json:
        resource: Json = form.model_dump(mode="json") | {
            "id": f"{kind}_{secrets.token_hex(10)}",
            "type": kind,
            "created_at": _stamp(self.now),
            "idempotency_key": key,
        }
        if kind == "external_account":
            return self._save(resource | {"status": "active"}, self.now, None)
        resource |= {
            "status": "pending_submission",
            "notifications_of_change": [],
            "submission": None,
        }
        if kind in TRANSFERS:
            if token := resource["external_account_id"]:
                resource |= self.numbers_of(token)
            resource |= {
                "currency": "USD",
                "acknowledgement": None,
                "settlement": None,
                "return": None,
            }
            if not resource["amount"]:
                raise IncreaseError(400, "invalid_parameters_error", "amount cannot be zero.")
            if fault := self._why_not_allowed(resource):
                raise IncreaseError(409, "invalid_operation_error", fault)
            self._add_to_balance(-max(resource["amount"], 0))
        delay = self.acknowledgement_delay + _ACH_DELAY * kind.startswith("ach")
        return self._save(resource, self.now, self.now + delay)

    def numbers_of(self, token: str) -> Json:
        account = self.find("external_account", token)
        return {name: account[name] for name in ("routing_number", "account_number", "funding")}

    def find(self, kind: str, ref: str) -> Json:
        if resource := self.ledger.get(kind, ref):
            return resource
        raise IncreaseError(404, "object_not_found_error", f"There is no such {kind}.")

    def catch_up(self) -> None:
        """Make every change whose time has come."""
        while due := self.ledger.next_due(self.now):
            when, resource = due
            if resource["type"] == "ach_transfer":
                self._advance_ach(resource, when)
            elif resource["type"] == _HOLD:
                self._free_proceeds(resource)
            elif resource["type"] == "ach_prenotification":
                self._advance_prenote(resource, when)
            else:
                self._complete(resource, when)

    def send_back(self, transfer: Json, asked: parameters.Return, when: datetime) -> Json:
        reason = asked.reason
        if transfer["status"] != "submitted" or reason not in _RETURN_CODES:
            detail = (
                f"Only a submitted transfer is returned, for one of {', '.join(_RETURN_CODES)}."
            )
            raise IncreaseError(409, "invalid_operation_error", detail)
        returned: Json = {
            "raw_return_reason_code": _RETURN_CODES[reason],
            "return_reason_code": reason,
        }
        returned |= {"created_at": _stamp(when), "transfer_id": transfer["id"]}
        returned["addenda_information"] = asked.addenda_information
        hold = self.ledger.get(_HOLD, f"hold_{transfer['id']}")
        if transfer["amount"] > 0 or (hold and hold["status"] == "complete"):
            self._add_to_balance(transfer["amount"])
        return self._save(transfer | {"status": "returned", "return": returned}, when, None)

    def send_part_back(self, transfer: Json, cents: int) -> Json:
        """Return some or all of a wire or a FedNow transfer."""
        earlier = transfer.get("returns") or []
        left_cents = transfer["amount"] - sum(each["amount"] for each in earlier)
        if transfer["status"] != "complete" or cents > left_cents:
            detail = f"Only a complete transfer is returned, for up to the {left_cents} left of it."
            raise IncreaseError(409, "invalid_operation_error", detail)
        back = {"amount": cents, "created_at": _stamp(self.now)}
        self._add_to_balance(cents)
        if transfer["type"] == "wire_transfer":
            return self._save(transfer | {"status": "reversed", "reversal": back}, self.now, None)
        return self._save(transfer | {"returns": [*earlier, back]}, self.now, None)

    def available_cents(self) -> int:
        """Return the account's balance, which is ample until one is set."""
        return cents if (cents := self.ledger.balance()) is not None else 10**15

    def correct(self, transfer: Json, change: parameters.Change) -> Json:
        self._note_change(transfer, change, self.now)
        self.ledger.put(transfer, self.ledger.next_change_of(transfer["id"]))
        self._announce(transfer, self.now)
        return transfer

    def _why_not_allowed(self, transfer: Json) -> str | None:
        if self.is_closed:
            return "The account is closed."
        if transfer["account_number"].endswith(_REFUSED):
            return "Transfers to this destination are not allowed."
        if transfer["amount"] > self.available_cents():
            return "The available balance is too low for this transfer."
        return None

    def _add_to_balance(self, cents: int) -> None:
        if (balance := self.ledger.balance()) is not None:
            self.ledger.set_balance(balance + cents)

    def _hold_proceeds(self, debit: Json, settled_at: datetime) -> None:
        """Keep a debit's money out of the balance for two business days."""
        if self.ledger.balance() is not None:
            hold = {"id": f"hold_{debit['id']}", "type": _HOLD, "transfer_id": debit["id"]}
            freed_at = fed_calendar.at(fed_calendar.open_day(settled_at.date(), 2), time(17))
            self.ledger.put(hold | {"status": "held", "created_at": _stamp(settled_at)}, freed_at)

    def _free_proceeds(self, hold: Json) -> None:
        self.ledger.put(hold | {"status": "complete"}, None)
        if (debit := self.find("ach_transfer", hold["transfer_id"]))["status"] != "returned":
            self._add_to_balance(-debit["amount"])

    def _reject(self, transfer: Json, status: str, when: datetime) -> None:
        self._add_to_balance(max(transfer["amount"], 0))
        self._save(transfer | {"status": status}, when, None)

    def _advance_ach(self, transfer: Json, when: datetime) -> None:
        last4 = transfer["account_number"][-4:]
        if transfer["settlement"]:
            self.send_back(transfer, parameters.Return(reason=_RETURNS[last4][0]), when)
        elif transfer["submission"]:
            presented_again = transfer["company_entry_description"] == "RETRY PYMT"
            returned_at = None
            if last4 in _RETURNS and not (last4 == _RECOVERS and presented_again):
                day = fed_calendar.open_day(when.date(), _RETURNS[last4][1])
                returned_at = fed_calendar.at(day, time(4))
            if transfer["amount"] < 0:
                self._hold_proceeds(transfer, when)
            if last4 == _CORRECTED:
                corrected = transfer["account_number"][:-4] + "0050"
                self._note_change(
                    transfer, parameters.Change(corrected_account_number=corrected), when
                )
            self._save(transfer | {"settlement": {"settled_at": _stamp(when)}}, when, returned_at)
        elif last4 == _REJECTED:
            self._reject(transfer, "rejected", when)
        else:
            wanted = parameters.EffectiveDate(**transfer["preferred_effective_date"])
            settles_at = fed_calendar.ach_settlement(
                when, wanted.date, wanted.settlement_schedule == "same_day"
            )
            submission = {
                "submitted_at": _stamp(when),
                "effective_date": (wanted.date or settles_at.date()).isoformat(),  # as asked
                "expected_funds_settlement_at": _stamp(settles_at),
                "trace_number": f"10100001{secrets.randbelow(10**7):07}",
            }
            sent = {"status": "submitted", "acknowledgement": {"acknowledged_at": _stamp(when)}}
            self._save(transfer | sent | {"submission": submission}, when, settles_at)

    def _advance_prenote(self, prenote: Json, when: datetime) -> None:
        if prenote["status"] == "submitted":
            returned = {"created_at": _stamp(when), "return_reason_code": "account_closed"}
            prenote |= {"status": "returned", "prenotification_return": returned}
            self._save(prenote, when, None)
            return
        closed = prenote["account_number"].endswith("7702")
        returned_at = (
            fed_calendar.at(fed_calendar.open_day(when.date(), 2), time(4)) if closed else None
        )
        self._save(prenote | {"status": "submitted"}, when, returned_at)

    def _complete(self, transfer: Json, when: datetime) -> None:
        last4 = transfer["account_number"][-4:]
        if last4 == _REJECTED_IN_REVIEW and transfer["type"] == "fednow_transfer":
            self._reject(transfer, "reviewing_rejected", when)
            return
        submission = {"submitted_at": _stamp(when)}
        if transfer["type"] == "wire_transfer":
            cycle_date = fed_calendar.cycle_date(when, time(19))
            imad = f"{cycle_date:%Y%m%d}SANDBOX1{secrets.randbelow(10**6):06}"
            submission["input_message_accountability_data"] = imad
        else:
            transfer["acknowledgement"] = {"acknowledged_at": _stamp(when)}
        if last4 == _REJECTED:
            self._reject(transfer | {"submission": submission}, "rejected", when)
        else:
            self._save(transfer | {"status": "complete", "submission": submission}, when, None)

    def _note_change(self, transfer: Json, change: parameters.Change, when: datetime) -> None:
        transfer["notifications_of_change"].append(
            change.model_dump() | {"change_code": change.code, "created_at": _stamp(when)}
        )

    def _save(self, resource: Json, when: datetime, next_change: datetime | None) -> Json:
        self._announce(resource, when)
        self.ledger.put(resource, next_change)
        return resource

    def _announce(self, resource: Json, when: datetime) -> None:
        verb = "updated" if self.ledger.get(resource["type"], resource["id"]) else "created"
        event = {
            "id": f"event_{secrets.token_hex(10)}",
            "type": "event",
            "created_at": _stamp(when),
        }
        about = {"associated_object_id": resource["id"], "associated_object_type": resource["type"]}
        self.ledger.put(event | about | {"category": f"{resource['type']}.{verb}"}, None)


def _stamp(instant: datetime) -> str:
    return f"{instant.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
