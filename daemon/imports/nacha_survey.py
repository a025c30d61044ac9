"""The first reading of a Nacha file, which finds its totals, identity, dates and faults."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from hashlib import sha256

import orjson
import trio

from actors.commands.batches import entries
from actors.commands.batches.loading import LineMessage
from actors.commands.originators.permissions import Origination
from actors.rules.refusals import Conflict, Invalid
from daemon.imports.nacha_order import NachaImport
from daemon.store import Store
from gateway.nacha.records import Totals

_BETWEEN_PAUSES = 250  # entries
_KINDS_OF_REMARK = 1000


class Remarks:
    """Findings or notes, each given once with its first line and how many more it is true of."""

    def __init__(self) -> None:
        self._lines: dict[str, tuple[int, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._lines)

    def add(self, *remarks: LineMessage) -> None:
        for line, text in remarks:
            if text in self._lines or len(self._lines) < _KINDS_OF_REMARK:
                first, more = self._lines.get(text, (line, -1))
                self._lines[text] = first, more + 1

    def said(self) -> list[str]:
        return [
            f"line {line}{f' and {more:,} more' if more else ''}: {text}"
            for text, (line, more) in sorted(self._lines.items(), key=lambda item: item[1])
        ]


@dataclass(slots=True)
class Survey:
    """What the first reading of a file finds: its totals, identity, dates and faults."""

    totals: Totals = field(default_factory=Totals)
    digest: int = 0  # the sum of its entries', so that their order does not matter
    wording: int = 0  # the same, with each entry's name and batch header
    payments: int = 0
    reversals: int = 0  # among the payments
    company_name: str = ""
    dates: dict[date | None, int] = field(default_factory=dict)  # each one's first line
    credit_cents: Counter[date | None] = field(default_factory=Counter)  # by date
    file_id: str = ""
    is_repeat: bool = False
    origination: Origination = field(default_factory=Origination)
    findings: Remarks = field(default_factory=Remarks)
    notes: Remarks = field(default_factory=Remarks)

    def add_repeat(self, finding: str | None) -> None:
        if finding:
            self.is_repeat = True
            self.findings.add((1, finding))


async def surveyed(store: Store, order: NachaImport) -> Survey:
    survey, replies = Survey(), 0
    with order.reader() as reader:
        for placed in reader:
            if reader.totals.entries % _BETWEEN_PAUSES == 0 or placed.entry.addenda[1:]:
                await trio.lowlevel.checkpoint()
            replies += placed.entry.reply is not None
            if fault := entries.why_unsupported(placed):
                survey.findings.add((placed.line, fault))
            elif placed.entry.is_prenote:
                survey.notes.add((placed.line, "This is a prenote, and is not sent."))
            if placed.batch and not (placed.entry.reply or placed.entry.is_prenote):
                survey.payments += 1
                dated = entries.digest(store.vault, placed) + placed.batch.effective_date.encode()
                survey.digest += int.from_bytes(sha256(dated).digest())
                words = orjson.dumps((placed.batch, placed.entry.name))
                survey.wording += int.from_bytes(sha256(dated + words).digest())
                survey.company_name = survey.company_name or placed.batch.company_name
                if entries.is_reversal(placed):  # its original decides what date it can have
                    survey.reversals += 1
                    continue
                survey.origination.add(placed)
                stated = entries.effective_date(placed.batch)
                survey.dates.setdefault(stated, placed.line)
                survey.credit_cents[stated] += placed.entry.amount_cents * placed.entry.is_credit
    if header := reader.header:
        survey.file_id = f"{header.date:6}{header.time:4}{header.modifier}"
    survey.totals, flaws = reader.totals, Remarks()
    all_replies = 0 < replies == reader.totals.entries
    flaws.add(*((f.line, f.detail) for f in reader.flaws if not (f.only_missing and all_replies)))
    if flaws:
        raise refused(flaws.said())
    return survey


def refused(lines: list[str], *, is_repeat: bool = False) -> Conflict | Invalid:
    return (Conflict if is_repeat else Invalid)(None, "\n".join([*lines, "Nothing was imported."]))
