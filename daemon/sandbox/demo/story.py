"""One payment as its payer saw it: the notices, the receipt and the statement."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from actors.commands import receipts
from actors.notifications.channels import OutgoingNotice, letter_for
from actors.notifications.wording import message_for
from actors.operations.reports import statements
from daemon.settings.general import Settings
from daemon.store import Store
from gateway.rendering.emails import compose
from gateway.rendering.render_pool import as_pdf
from storage.model.notices import NoticeKind
from storage.tables.notifications import outbox
from storage.tables.operations import monitoring
from storage.tables.payments import originals
from storage.tables.users import users
from timers.local import local_date


@dataclass(frozen=True, slots=True)
class QuotedNotice:
    """A notice that the payer was sent, as the demo quotes it."""

    day: date
    kind: NoticeKind
    text: str


@dataclass(frozen=True, slots=True)
class QuotedRefund:
    """A refund of the payment that has settled."""

    day: date
    amount_cents: int
    receipt_number: str


@dataclass(frozen=True, slots=True)
class Story:
    """One payment's notices and receipt number, and the files that were saved to show it."""

    notices: list[QuotedNotice]
    receipt_number: str | None
    refunds: list[QuotedRefund]
    folder: Path
    files: list[str]
    not_saved: str | None


async def save_story(settings: Settings, store: Store, folder: Path) -> Story | None:
    """Pick an example payment, and save its receipt, statement and emails in `folder`."""
    issuer, vault = settings.notices.issuer, store.vault
    async with store.database.transaction("demo", long=True) as tx:
        if (payment := await monitoring.example(tx)) is None:
            return None
        user, kinds = await users.get(tx, payment.user_id), (NoticeKind.FAILED, NoticeKind.PAID)
        profile = users.open_profile(vault, user)
        found, _ = await outbox.page(tx, user.id, limit=2, payment_id=payment.id, kinds=kinds)
        refunds = [
            QuotedRefund(each.settlement_date, each.amount_cents, each.receipt_number)
            for each in await originals.going_back(tx, [payment])
            if each.settlement_date and each.receipt_number
        ]
        files = {"receipt.pdf": as_pdf(await receipts.receipt(tx, issuer, profile, payment))}
        letters = [
            await letter_for(
                tx, vault, issuer, settings.mail.from_address, OutgoingNotice(n.id, n, user)
            )
            for n in found
            if profile.email
        ]
    month = statements.Month(user.id, (payment.settlement_date or payment.due_date).replace(day=1))
    statement = await statements.statement(store.database, vault, issuer, month, None)
    if statement.next_cursor is None:
        files["statement.pdf"] = as_pdf(statement)
    files |= {f"{n.kind}.eml": compose(letter) for n, letter in zip(found, letters, strict=False)}
    notices = [
        QuotedNotice(
            local_date(n.created_at, user.time_zone), n.kind, message_for(n, user.time_zone).text
        )
        for n in reversed(found)
    ]
    not_saved = _save(folder, files)
    return Story(notices, payment.receipt_number, refunds, folder, list(files), not_saved)


def _save(folder: Path, files: dict[str, bytes]) -> str | None:
    """Save the files, or return why not. A failure is no reason to lose the rest of the demo."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        return error.strerror
    return None
