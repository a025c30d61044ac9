"""What the providers were asked to do, read from their own ledgers and files."""

import json
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from uuid import UUID
from zoneinfo import ZoneInfo

NEW_YORK = ZoneInfo("America/New_York")
_GOING_BACK = {"REFUND": "REFUND", "REVERSAL": "REVERSAL"}  # by an entry's description


@dataclass(frozen=True)
class Movement:
    payment_id: str
    cents: int
    stands: bool  # it moved money, and that has not come back
    on: date
    left_at: datetime  # from when nothing could stop it, rounded down
    attempt: int | None = None  # None for an entry in a file
    credit: bool = False
    identification: str = ""
    addenda: str = ""
    account: str = ""  # a bank account's number, or a charge's id
    goes_back: str | None = None  # REFUND or REVERSAL
    in_core: bool = False

    @property
    def left_by(self):
        """A file's header has its time only to the minute, and a transfer to the second."""
        return self.left_at + timedelta(minutes=1)

    def __str__(self):
        fate = "which stand" if self.stands else "declined or returned"
        return f"{self.cents} cents for {self.on}, sent {self.left_at:%b %d %H:%M:%S}, {fate}"


def movements(folder, payment_ids_by_trace):
    """Returns each payment's movements, oldest first."""
    moved = defaultdict(list)
    for movement in _read(folder, payment_ids_by_trace):
        moved[movement.payment_id].append(movement)
    return {id: sorted(its, key=lambda m: (m.attempt or 0, m.left_at)) for id, its in moved.items()}


def disputed_cents(folder):
    """Returns, for each payment that was disputed, what that has taken and not given back."""
    charges, taken = {charge["id"]: charge for charge in _objects(folder, "charge")}, Counter()
    for dispute in _objects(folder, "dispute"):
        payment_id = charges[dispute["charge"]]["metadata"]["duly_payment_id"]
        taken[payment_id] -= sum(each["amount"] for each in dispute["balance_transactions"])
    return dict(taken)


def core_records(folder):
    """Returns the transfers that the core posted or declined, each with the parts of its key."""
    with closing(sqlite3.connect(folder / "simulator.sqlite")) as ledger:
        rows = ledger.execute("select body from core_records order by number").fetchall()
    records = [json.loads(body) for (body,) in rows]
    for record in records:
        _, _, record["instruction"], record["number"], record["step"] = record["key"].split(":")
        record["at"] = datetime.fromisoformat(record["created_at"]).astimezone(NEW_YORK)
    return [record for record in records if record["status"] != "void"]


def core_balances(folder):
    with closing(sqlite3.connect(folder / "simulator.sqlite")) as ledger:
        return dict(ledger.execute("select number, balance_cents from core_accounts"))


def _book(record):
    moved = (
        record["amount_cents"],
        record["status"] == "posted",
        record["at"].date(),
        record["at"],
    )
    payment_id = str(UUID(record["instruction"]))
    return Movement(
        payment_id, *moved, int(record["number"]), account=record["from_account"], in_core=True
    )


def _objects(folder, kind, table="objects"):
    with closing(sqlite3.connect(folder / "simulator.sqlite")) as ledger:
        rows = ledger.execute(f"select body from {table} where kind like ?", (kind,))
        return [json.loads(body) for (body,) in rows]


def _read(folder, payment_ids_by_trace):
    yield from map(_charge, _objects(folder, "charge"))
    yield from map(_refund, _objects(folder, "refund"))
    yield from map(_transfer, _objects(folder, "%transfer", "bank_objects"))
    yield from (_book(record) for record in core_records(folder) if record["step"] == "pay")
    for line in _lines(folder / "toy"):
        payment_id, attempt, cents, made_at = json.loads(line)
        at = datetime.fromisoformat(made_at).astimezone(NEW_YORK)
        yield Movement(payment_id, cents, True, at.date(), at, attempt, credit=True)
    yield from _entries(folder / "bank", payment_ids_by_trace)


def _charge(charge):
    at, about = datetime.fromtimestamp(charge["decided_at"], NEW_YORK), charge["metadata"]
    moved = (charge["amount"], charge["status"] != "failed", at.date(), at)
    return Movement(
        about["duly_payment_id"], *moved, int(about["duly_attempt"]), account=charge["id"]
    )


def _refund(refund):
    at = datetime.fromtimestamp(refund["made_at"], NEW_YORK)
    moved = (refund["amount"], refund["status"] != "failed", at.date(), at)
    return Movement(refund["id"], *moved, account=refund["charge"], goes_back="REFUND")


def _transfer(transfer):
    at = datetime.fromisoformat(transfer["created_at"]).astimezone(NEW_YORK)
    wanted = transfer.get("preferred_effective_date", {}).get("date")
    _, _, payment, attempt, _ = transfer["idempotency_key"].split(":", 4)
    return Movement(
        payment_id=str(UUID(payment[1:])),
        cents=abs(transfer["amount"]),
        stands=transfer["status"] not in ("returned", "rejected"),
        on=date.fromisoformat(wanted) if wanted else at.date(),
        left_at=at,
        attempt=int(attempt),
        credit=transfer["amount"] > 0,
        identification=transfer.get("individual_id") or "",
        addenda=json.dumps(transfer.get("addenda")),
        account=transfer["account_number"],
        goes_back=_GOING_BACK.get(transfer.get("company_entry_description")),
    )


def _entries(bank, payment_ids_by_trace):
    returned = {line[6:21] for line in _lines(bank / "incoming") if line[:3] == "799"}
    lines, made_at, on, description = _lines(bank / "received"), None, None, None
    for number, line in enumerate(lines):
        if line[0] == "1":
            made_at = datetime.strptime(line[23:33], "%y%m%d%H%M").replace(tzinfo=NEW_YORK)
        elif line[0] == "5":
            on, description = date.fromisoformat(f"20{line[69:75]}"), line[53:63].strip()
        elif line[0] == "6":
            trace = line[79:]
            yield Movement(
                payment_id=payment_ids_by_trace.get(trace, trace),
                cents=int(line[29:39]),
                stands=trace not in returned,
                on=on,
                left_at=made_at,
                credit=line[2] < "5",
                identification=line[39:54].strip(),
                addenda=lines[number + 1][3:83] if line[78] == "1" else "",
                account=line[12:29].strip(),
                goes_back=_GOING_BACK.get(description),
            )


def _lines(folder):
    return [line for path in folder.glob("*") for line in path.read_text().splitlines()]
