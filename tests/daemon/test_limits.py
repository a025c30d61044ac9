"""What is past a stated limit is refused, by a process that has little memory to spare."""

import resource
from zipfile import ZIP_DEFLATED, ZipFile

import httpx
import psutil
import pytest

from tests.rig.clients import Payer, new_http
from tests.rig.world import CSV_HEADER, START

SPARE_BYTES = 150 * 1024**2
JSON = {"Content-Type": "application/json"}
BARREN_RULES = [
    "FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30",
    "FREQ=MONTHLY;BYDAY=MO;BYSETPOS=9",
    "FREQ=MONTHLY;BYMONTHDAY=1;BYDAY=2TU",
    "FREQ=DAILY;INTERVAL=7;BYDAY=SU",
    "FREQ=DAILY;UNTIL=20200101",
    "FREQ=SECONDLY",
]


async def test_requests_past_their_limits_are_refused_under_a_cap_on_memory(duly, database):
    duly.env |= {"DULY_MODE": "sandbox", "DULY_DATABASE_URL": database.url}
    daemon = await duly.start("serve", DULY_CLOCK_START=START, MALLOC_ARENA_MAX="1")
    cap = psutil.Process(daemon.pid).memory_info().vms + SPARE_BYTES
    resource.prlimit(daemon.pid, resource.RLIMIT_AS, (cap, cap))
    token = duly.json("token", "--user", "backend", "--scope", "service")["token"]
    async with new_http() as http:
        service = Payer(http, lambda: daemon.ready["api"], token, "u1")

        async def flood(path, megabytes):
            sent = 0

            async def body():
                nonlocal sent
                for sent in range(megabytes):  # noqa: B007
                    yield b" " * 1024**2

            headers = JSON | {"Authorization": f"Bearer {token}"}
            try:
                url = f"{daemon.ready['api']}{path}?user_id=u1"
                assert (await http.post(url, content=body(), headers=headers)).status_code == 413
            except httpx.TransportError:  # refused, and hung up on
                assert sent < megabytes - 1

        await flood("/v1/schedules", 300)
        await flood("/v1/batches", 300)
        for body in (b"[" * 60_000, b'{"a":' * 10_000, b'{"repeat":' + b"9" * 60_000 + b"}"):
            await service.post("/v1/schedules", body, 400, headers=JSON)
        await service.get("/v1/payments", 422, limit=10**9)
        await service.schedule("2027-01-04", {"every": "day", "count": 10**9}, 422)
        await service.schedule("2027-01-04", {"every": "month", "days": [1] * 9000}, 422)
        for rule in (*BARREN_RULES, "FREQ=DAILY;BYMONTH=" + "1," * 9000):
            await service.schedule("2027-01-04", {"rrule": rule}, 422)
        await service.post("/v1/batches", b"6" * 50 * 1024**2, 422)
        assert (await service.schedule("2027-01-04"))["status"] == "active"
    assert "MemoryError" not in daemon.log.read_text()


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def bomb(path):
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as book, book.open("a.xml", "w") as part:
        for _ in range(1025):
            part.write(bytes(1024**2))


@pytest.mark.parametrize(
    ("command", "name", "write", "words"),
    [
        ("import", "a.csv", lambda path: sparse(path, 2**30 + 1), "over 1 GiB"),
        ("import", "a.csv", lambda path: sparse(path, 2**29), "A line may have"),
        ("import", "a.csv", lambda path: path.write_text(CSV_HEADER + "\n" * 2**21), "lines"),
        ("import", "a.xlsx", bomb, "unpacks to over 1 GiB"),
        ("preview", "a.json", lambda path: sparse(path, 2**32), "may have up to"),
        ("sanctions", "sdn.csv", lambda path: sparse(path, 2**32), "over 64 MiB"),
    ],
    ids=["size", "line", "rows", "workbook", "schedule", "list"],
)
def test_files_past_their_limits_are_refused_under_a_cap_on_memory(
    duly, command, name, write, words
):
    write(duly.folder / name)
    assert words in duly.run(command, name, status=1, most_bytes=2 * SPARE_BYTES).stderr
