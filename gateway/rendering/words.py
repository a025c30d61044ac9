"""Money, dates and methods, as people write them."""

from datetime import date

from timers.rails import Rail

RAIL_NAMES = {
    Rail.CARD: "Card",
    Rail.ACH: "ACH",
    Rail.WIRE: "Wire",
    Rail.INSTANT: "Instant",
    Rail.BOOK: "Book",
}


def long_date(day: date) -> str:
    return f"{day:%B} {day.day}, {day.year}"


def method_name(rail: Rail | None, last4: str | None) -> str:
    kind = "card" if rail is Rail.CARD else "account"
    return f"{kind} ending {last4}" if last4 else kind


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
