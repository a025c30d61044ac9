"""Which encryption keys are in use, and moving every sealed value to the first of them."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from storage.crypto.vault import Vault
from storage.postgres import queries
from storage.postgres.database import Connection, Database, Transaction
from storage.tables.installation import leases

_SQL = queries.load(__name__)

MISSING_KEY = (
    "This database was encrypted under another key. Put that key in DULY_ENCRYPTION_KEYS or, for a "
    "sandbox, use the DULY_DATA_DIR that it was created with. A key can be dropped only once "
    "`duly rekey` has finished."
)


@dataclass(frozen=True, slots=True)
class Column:
    """A column of sealed values, and how to page through its table."""

    table: str
    name: str
    key: tuple[str, ...]
    place: str  # SQL for the place that its values are sealed to
    page: int = 500


COLUMNS = (
    Column("users", "sealed_profile", ("id",), "'users/' || id"),
    Column("payment_methods", "sealed_name", ("user_id", "id"), "'payment_methods/' || id"),
    Column(
        "payment_methods",
        "sealed_holder",
        ("user_id", "id"),
        "'payment_methods/' || id || '/holder'",
    ),
    Column("schedules", "sealed_import_digest", ("user_id", "id"), "'schedules/' || id"),
    # By partition, since rows are addressed by their place in a table. They move in this order.
    Column("recent_payments", "sealed_addenda", ("user_id", "id"), "'payments/' || id"),
    Column("archived_payments", "sealed_addenda", ("user_id", "id"), "'payments/' || id"),
    *(
        Column(
            table, "sealed_remittance", ("user_id", "id"), "'users/' || user_id || '/remittance'"
        )
        for table in ("schedules", "recent_payments", "archived_payments")
    ),
    Column(
        "api_replies",
        "sealed_reply",
        ("user_id", "key_digest"),
        "'api_replies/' || encode(key_digest, 'hex')",
    ),
    Column("ach_entries", "sealed_record", ("ref",), "'ach_entries/' || ref"),
    Column(
        "core_transfers",
        "sealed_request",
        ("user_id", "instruction_id", "number", "step"),
        "'core_transfers/' || instruction_id",
    ),
    Column("ach_archives", "sealed_archive", ("number",), "'ach_files/' || number", page=1),
    Column("installation", "sealed_blinding_key", ("only_row",), "'installation'"),
)


async def key_mismatch(conn: Connection, vault: Vault) -> str | None:
    """Return why these keys cannot be used with the stored data or the running processes, if so."""
    if not {row["fingerprint"] for row in await conn.rows(_SQL["in_use"])} <= {*vault.fingerprints}:
        return MISSING_KEY
    for process in await leases.processes(conn):
        if vault.fingerprints[0] not in process.keys:
            return (
                f"The running process {process.name} could not read what this one would encrypt. "
                "Add a new key to the end of every process's list before it goes in front of any."
            )
    return None


async def is_in_use(conn: Connection, vault: Vault) -> bool:
    return vault.fingerprints[0] in {row[0] for row in await conn.rows(_SQL["in_use"])}


async def register(conn: Connection, vault: Vault) -> None:
    await conn.value(_SQL["register"], vault.fingerprints[0])


async def processes_on_other_keys(conn: Connection, vault: Vault) -> list[str]:
    """Return the names of the running processes that encrypt with another key."""
    running = await leases.processes(conn)
    return [process.name for process in running if process.keys[:1] != vault.fingerprints[:1]]


async def reseal(database: Database, vault: Vault, column: Column) -> AsyncIterator[int]:
    """Reseal a column under the first key, yielding how many rows each commit changed.

    Rows that are locked are left for another pass.
    """
    key = ", ".join(column.key)
    values = ", ".join(f"${place}" for place in range(2, len(column.key) + 2))
    names = {"table": column.table, "column": column.name, "key": key, "place": column.place}
    after: tuple[object, ...] = ()
    while True:
        beyond = f"({key}) > ({values})" if after else "true"
        async with database.transaction("rekey", long=True) as tx:
            await tx.end_if_idle(10)
            stale = _SQL["lock_stale"].format(**names, beyond=beyond, page=column.page)
            rows = await tx.rows(stale, vault.fingerprints[0], *after)
            if not rows:
                return
            fresh = [vault.reseal(row["sealed"], row["place"]) for row in rows]
            await tx.value(_SQL["replace"].format(**names), [row["ctid"] for row in rows], fresh)
        after = tuple(rows[-1][name] for name in column.key)
        yield len(rows)


async def retire_others(tx: Transaction, vault: Vault) -> bool:
    """Retire every key but the first, or return False if a value is still sealed under one."""
    for column in COLUMNS:
        stale = _SQL["any_stale"].format(table=column.table, column=column.name)
        if await tx.value(stale, vault.fingerprints[0]):
            return False
    await tx.value(_SQL["retire_others"], vault.fingerprints[0])
    return True
