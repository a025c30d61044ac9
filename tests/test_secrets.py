"""Marked secrets go down the paths that succeed and the paths that fail. None comes out."""

import re
from base64 import b64encode

import pytest

from daemon.errors import CannotProceed
from daemon.logs import configure_logs
from tests.rig.clients import Client, Payer, new_http
from tests.rig.nacha import Bank, payroll, records, reply
from tests.rig.receivers import MailServer
from tests.rig.world import CSV_HEADER, START, csv_row

NUMBER, DECLINED, MISTYPED = "5555555555554444", "4000000000009995", "4242424242424241"
CVC = "0739"  # no process id or count begins with a zero
PROFILE = {
    "name": "Marked Namesake",
    "email": "marked.mailbox@example.com",
    "phone": "+1 555 0100 222",
    "address": "17 Marked Avenue, Duluth",
}
ACCOUNT, ROUTING, HOLDER = "73910046287711", "121000248", "Marked Holder"
CORRECTED, ADDENDA = "58203394716652", "Marked Addenda"
IMPORTED = "imported.mailbox@example.com"


def assert_hidden(secrets, text):
    for secret in secrets:
        for form in (secret, secret.encode().hex(), b64encode(secret.encode()).decode()[:-4]):
            assert form.lower() not in text.lower()


async def test_no_dump_log_or_error_holds_a_card_number_a_code_or_personal_data(
    duly, database, cluster_folder
):
    duly.env |= {
        "DULY_MODE": "sandbox",
        "DULY_DATABASE_URL": database.url,
        "DULY_CLOCK_START": START,
    }
    daemon = await duly.start("serve", DULY_LOG_LEVEL="debug")
    path = duly.folder / "schedules.csv"
    path.write_text(f"{CSV_HEADER},email\n{csv_row('u2')},{IMPORTED}")
    said = [duly.run("import", path).stderr]
    async with new_http() as http:
        token = duly.json("token", "--user", "u1", "--scope", "operator")["token"]
        user = Payer(http, lambda: daemon.ready["api"], token)
        operator = Client(http, lambda: daemon.ready["admin"], token)
        await user.put("/v1/user", PROFILE)
        card = {
            "type": "card",
            "name": PROFILE["name"],
            "exp_month": 1,
            "exp_year": 2035,
            "cvc": CVC,
        }
        for number in (NUMBER, DECLINED):
            method = await user.post(
                "/v1/payment-methods", card | {"number": number}, key=number[-4:]
            )
            await user.pay(using=method["id"])
        token = duly.json("token", "--user", "backend", "--scope", "service")["token"]
        service = Payer(http, lambda: daemon.ready["api"], token, "u1")
        bank = {"account_number": ACCOUNT, "routing_number": ROUTING, "holder_name": HOLDER}
        await user.pay(using=await service.add_account(**bank))
        said.append(str(await service.add_account(**bank, account_type="brokerage", status=422)))
        await operator.post("/clock", {"advance_to": "2027-01-20T00:00:00Z"})
        assert len(await user.payments(state="settled")) == 2
        assert await user.get("/v1/user") == await user.get("/v1/user") | PROFILE

        for wrong in ({"number": MISTYPED}, {"number": int(NUMBER)}, {"token": NUMBER}):
            said.append(str(await user.post("/v1/payment-methods", card | wrong, status=422)))
        said.append(str(await user.put("/v1/user", PROFILE | {"time_zone": NUMBER}, status=422)))
        database.query("alter table payment_methods add check (false) not valid")
        said.append(str(await user.post("/v1/payment-methods", card | {"number": NUMBER}, 500)))
        said.append((await operator.request("GET", "/metrics")).text)
    daemon.terminate()
    daemon.wait(30)

    log, dump = daemon.log.read_text(), database.dump()
    assert "a request failed" in log
    assert "4444" in dump
    server_log = (cluster_folder / "server.log").read_text()
    everything = "\n".join([*said, log, dump, server_log])
    secrets = (NUMBER, DECLINED, MISTYPED, IMPORTED, ACCOUNT, ROUTING, HOLDER, *PROFILE.values())
    assert_hidden(secrets, everything)
    ledger = (duly.folder / "data" / "simulator.sqlite").read_text(errors="replace")
    assert NUMBER not in ledger
    assert not re.search(rf"(?<![\w.:-]){CVC}(?![\w.:-])", everything)


async def test_files_and_mail_leave_no_account_or_name_in_the_clear_however_they_fail(
    empty_world, tmp_path, capfd, cluster_folder
):
    world, bank, mail = empty_world, Bank(tmp_path), MailServer(tmp_path)
    configure_logs("debug")
    mail.start()
    await world.start(mail=mail.settings, **bank.settings(acknowledgement="none"))
    service, address = world.service(), f"nobody.{PROFILE['email']}"
    await service.put("/v1/user", PROFILE | {"email": address})
    wages = payroll([("22", ACCOUNT, 1000, HOLDER, ADDENDA)] * 2, "270105")
    said = [
        await service.post("/v1/batches", content, 422)
        for content in (wages[:300], wages.replace(b"PPD", b"ARC"), wages.replace(b"\n6", b"\n?"))
    ]
    said.append(await service.post("/v1/batches", wages, key="wages"))
    header = "user_id,name,amount,start,routing_number,account_number,holder_name,email"
    for row in (f"{ACCOUNT},{ROUTING},{IMPORTED},{HOLDER}", f"{ROUTING},{ACCOUNT}$,,{HOLDER}"):
        with pytest.raises(CannotProceed) as refusal:
            await world.load([f"u1,Gym,5,2027-01-05,{row}"], header)
        said.append(refusal.value)
    await world.advance("2027-01-05")
    first, second = records(bank.pick_up()[0], "6")
    odd = reply(first, "R02", cents=7) + reply(first, "C02", ACCOUNT) + f"{HOLDER} {ACCOUNT}\n"
    await bank.deliver(world, odd + reply(first, "C01", CORRECTED) + reply(second, "R03"))
    await world.advance("2027-01-06")
    mail.stop()
    for path in ("/breaks", "/dead-letters", "/alerts", "/files"):
        said.append(found := await world.operator.all(path))
        assert found
    said.append((await world.operator.request("GET", "/metrics")).text)

    log = capfd.readouterr().err
    assert "a file was read" in log
    kept = [*(path for path in (tmp_path / "record").rglob("*") if path.is_file())]
    kept.append(cluster_folder / "server.log")
    texts = [*map(str, said), log, world.database.dump(), *(p.read_text("latin-1") for p in kept)]
    secrets = (ACCOUNT, CORRECTED, ROUTING, HOLDER, ADDENDA, IMPORTED, *PROFILE.values())
    assert_hidden(secrets, "\n".join(texts))
