"""`duly rekey`: encrypt everything again under the first key, while the daemons run.

Each small commit stands by itself, and a second run passes over what is done.
"""

from collections.abc import Callable

import trio

from daemon.errors import CannotProceed
from daemon.settings import Settings
from daemon.wiring import Store, open_record
from storage import keys, schedules
from storage.database import Session

_PASSES = 5


async def rekey(settings: Settings, store: Store, on_progress: Callable[[int], None]) -> int:
    """How many values were changed. Once it returns, the other keys can be dropped."""
    database, vault, count = store.database, store.vault, 0
    async with database.session() as session:
        await _check_none_lags(session, store)
    for _ in range(_PASSES):
        for column in keys.COLUMNS:
            async for done in keys.reseal(database, vault, column):
                on_progress(count := count + done)
        if settings.sends_files:
            count += await (await open_record(settings, store)).reseal(vault)
        async with database.transaction("rekey", long=True) as tx:
            await schedules.lock_imports(tx)  # one that began with the old key must end first
            await _check_none_lags(tx, store)
            if await keys.retire_others(tx, vault):
                return count
        await trio.sleep(1)
    raise CannotProceed("Some rows stayed locked. Keep the old keys, and run this again.")


async def _check_none_lags(session: Session, store: Store) -> None:
    if names := await keys.laggards(session, store.vault):
        raise CannotProceed(
            f"{', '.join(names)} would go on encrypting with another key. Restart every process "
            "with the new key first in DULY_ENCRYPTION_KEYS, and then run this again."
        )
