"""A user as the API shows them."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime

from pydantic import (
    BaseModel,
)

from actors.rules.notices import MAY_BE_MUTED
from actors.runtime.bad_rows import passing_over
from storage.crypto.vault import Vault
from storage.model.notices import NoticeKind
from storage.model.users import Metadata, User, UserStatus
from storage.tables.users import users


class UserOut(BaseModel):
    """A user's profile, limits and choice of notices."""

    id: str
    name: str | None
    email: str | None
    phone: str | None
    address: str | dict[str, str] | None
    time_zone: str
    daily_limit_cents: int | None
    status: UserStatus
    sends_daily: bool
    company_ids: list[str]
    may_originate_debits: bool
    exposure_limit_cents: int | None
    approval_over_cents: int | None
    notifications: dict[NoticeKind, bool]
    metadata: Metadata
    erased_at: datetime | None


def view(vault: Vault, user: User) -> UserOut:
    wanted = {"notifications": {kind: kind not in user.muted for kind in MAY_BE_MUTED}}
    return UserOut.model_validate(asdict(user) | asdict(users.open_profile(vault, user)) | wanted)


def views(vault: Vault, found: Iterable[User]) -> list[UserOut]:
    """Show these users, but leave out any who cannot be shown, so that they hide no other."""
    shown = []
    for user in found:
        with passing_over("lists", user.id, user.id):
            shown.append(view(vault, user))
    return shown
