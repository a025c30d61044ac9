"""Each originator's ACH return rates, against Nacha's three levels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from typing import Literal

from storage.postgres.database import Connection
from storage.tables.installation import installation
from storage.tables.operations.monitoring import AlertTotal
from storage.tables.rails import debit_counts
from storage.tables.rails.debit_counts import DebitCount
from timers.local import local_date
from timers.rails import RAIL_ZONE

Kind = Literal["unauthorized", "administrative", "overall"]
Standing = Literal["ok", "near", "over"]

# Each kind's level, and the return codes that count towards it. All count towards the last.
LEVELS: dict[Kind, tuple[Fraction, tuple[str, ...] | None]] = {
    "unauthorized": (Fraction("0.005"), ("R05", "R07", "R10", "R11", "R29", "R51")),
    "administrative": (Fraction("0.03"), ("R02", "R03", "R04")),
    "overall": (Fraction("0.15"), None),
}
_DAYS = 60
_NEAR = Fraction(4, 5)  # of a level
_FEWEST_TO_ALERT = 10  # debits. A rate of fewer says nothing


@dataclass(frozen=True, slots=True)
class ReturnRate:
    """One kind of return, as a share of one originator's debits in the last sixty days."""

    company_id: str | None  # null for the operator's own payments
    company_name: str | None
    kind: Kind
    debits: int
    returns: int
    rate: float
    level: float
    standing: Standing


async def current(conn: Connection, own_company_id: str | None) -> list[ReturnRate]:
    """Return every originator's three rates, with those nearest to their levels first."""
    today = local_date((await installation.status(conn)).now, RAIL_ZONE)
    counts = await debit_counts.since(conn, today - timedelta(_DAYS - 1), own_company_id)
    rates = [rate for count in counts for rate in rates_of(count)]
    return sorted(rates, key=lambda each: -each.rate / each.level)


def rates_of(count: DebitCount) -> Iterator[ReturnRate]:
    for kind, (level, codes) in LEVELS.items():
        returns = sum(n for code, n in count.returns.items() if codes is None or code in codes)
        # Late returns can outnumber the debits of an originator that has stopped sending.
        rate = Fraction(returns, max(count.debits, returns, 1))
        standing: Standing = "over" if rate > level else "near" if rate >= level * _NEAR else "ok"
        yield ReturnRate(
            company_id=count.company_id,
            company_name=count.company_name,
            kind=kind,
            debits=count.debits,
            returns=returns,
            rate=float(rate),
            level=float(level),
            standing=standing,
        )


def alerts(rates: Sequence[ReturnRate]) -> list[AlertTotal]:
    """Return the alert for the rates that are near or over their levels, if any are."""
    high = [
        each
        for each in rates
        if each.standing != "ok" and max(each.debits, each.returns) >= _FEWEST_TO_ALERT
    ]
    examples = [
        f"{each.company_name or 'Your own debits'}: {each.rate:.2%} {each.kind}, "
        f"against {each.level:.1%}"
        for each in high[:5]
    ]
    return [AlertTotal("return_rate", len(high), 0, None, examples)] if high else []
