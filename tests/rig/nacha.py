"""Nacha files as a bank or an employer would handle them, with none of Duly's own code."""

import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import orjson

from tests.rig.extras import needs

FILES = {"bank": {"provider": "nacha"}}
REASON = {"reason": "I asked the bank"}
FIRST = "/files/duly-20270104-A.ach"
MONDAY_NIGHT = "2027-01-05T03:20:00Z"  # between the standard window's two cutoffs
SHARED = Path(__file__).parents[3] / "shared" / "nacha"

needs_shared = needs(SHARED.is_dir(), "../shared/nacha")


async def pay(world, ending="1234", **fields):
    service = world.service()
    fields = {"value_date": "2027-01-05"} | fields
    return await service.pay(using=await service.add_account(ending), **fields)


async def states(world):
    return sorted(payment["state"] for payment in await world.service().payments())


def assert_valid(content, folder):
    (path := folder / "checked.ach").write_bytes(content)
    achlens = Path(sys.executable).with_name("achlens")
    done = subprocess.run([achlens, "validate", path], capture_output=True, timeout=60)
    errors = [f for f in orjson.loads(done.stdout)["findings"] if f["severity"] == "error"]
    assert (done.returncode, errors) == (0, []), errors


def records(content, kind):
    return [line for line in content.decode().splitlines() if line[0] == kind and line != "9" * 94]


def amounts(content):
    return [int(entry[29:39]) for entry in records(content, "6")]


def payroll(
    entries,
    effective="270108",
    made="2701010900",
    entry_class="PPD",
    about="PAYROLL",
    company=("ACME BAKERY", "1987654321"),
):
    """Each entry is (code, account, cents, name), and then any addenda."""
    lines = [
        f"101 021000021 123456789{made}A094101{'A BANK':23}{'ACME':31}",
        f"5200{company[0]:16}{'WEEK 1':20}{company[1]:10}{entry_class}{about:10}"
        f"JAN 8 {effective}   1021000020000001",
    ]
    for number, (code, account, cents, name, *addenda) in enumerate(entries, 1):
        trace = f"02100002{number:07}"
        lines.append(
            f"6{code}021000021{account:17}{cents:010}"
            f"E{account[-4:]:14}{name:22}  {bool(addenda):d}{trace}"
        )
        lines += [f"705{text:80}{n:04}{trace[8:]}" for n, text in enumerate(addenda, 1)]
    debits = sum(entry[2] for entry in entries if entry[0][1] > "4")
    credits = sum(entry[2] for entry in entries) - debits
    count, sums = len(lines) - 2, f"{2100002 * len(entries) % 10**10:010}{debits:012}{credits:012}"
    lines.append(f"8200{count:06}{sums}{company[1]:10}{'':25}021000020000001")
    lines.append(f"9000001{len(lines) // 10 + 1:06}{count:08}{sums}{'':39}")
    return _padded(lines)


def in_one_file(*files):
    """Join files that have one batch each, under the first one's header."""
    lines, controls = records(files[0], "1"), [records(file, "9")[0] for file in files]
    for number, file in enumerate(files, 1):
        batch = [line for line in file.decode().splitlines() if line[0] in "5678"]
        lines += [f"{line[:87]}{number:07}" if line[0] in "58" else line for line in batch]
    spans = pairwise((13, 21, 31, 43, 55))  # the count, the hash, the debits and the credits
    sums = "".join(f"{sum(int(each[a:b]) for each in controls):0{b - a}}" for a, b in spans)
    lines.append(f"9{len(files):06}{len(lines) // 10 + 1:06}{sums}{'':39}")
    return _padded(lines)


def _padded(lines):
    return "\n".join([*lines, *["9" * 94] * (-len(lines) % 10), ""]).encode()


def reply(entry, code, data="", cents=None, account=None):
    """A return or a notification of change of this entry record, with no headers or controls."""
    change = code[0] == "C"
    cents = 0 if change else int(entry[29:39]) if cents is None else cents
    kind = f"{entry[1]}{1 if entry[2] < '5' else 6}"
    return (
        f"6{kind}123456780{account or entry[12:29]:17}{cents:010}{entry[39:78]}1021000029999999\n"
        f"7{98 if change else 99}{code}{entry[79:]}{'':6}{entry[3:11]}{data:44}021000029999999\n"
    )


class Bank:
    """A folder whose other end the test plays."""

    def __init__(self, folder):
        self.root = folder / "exchange"
        self.received = []
        for name in ("outgoing", "incoming"):
            (self.root / name).mkdir(parents=True)

    def settings(self, **nacha):
        return FILES | {"nacha": {"folder": self.root} | nacha}

    def pick_up(self):
        for path in sorted((self.root / "outgoing").iterdir()):
            self.received.append(path.read_bytes())
            path.unlink()
        return self.received

    def leave(self, name, text):
        (self.root / "incoming" / name).write_text(text)

    async def deliver(self, world, text):
        """A file with no control is read only once it has been seen twice."""
        self.leave(f"replies-{len(list((self.root / 'incoming').iterdir()))}", text)
        await world.settle()
        await world.settle()

    def acknowledge(self, content, name="ack"):
        self.leave(name, "\n".join(records(content, "1") + records(content, "9")))
