"""Live mode from end to end, with real processes and real servers on loopback."""

import shlex

from tests.rig.live import example, live_site
from tests.rig.nacha import amounts, assert_valid, records
from tests.rig.oauth import needs_oauth_server
from tests.rig.receivers import text_of

CONNECTIONS = """
select distinct usename, rolsuper, ssl
from pg_stat_activity join pg_stat_ssl using (pid) join pg_roles on rolname = usename
where datname = current_database() and application_name <> 'psql'"""


@needs_oauth_server
async def test_a_site_set_up_by_the_manual_pays_by_file_and_mails_the_receipt(duly):
    async def file_is(state):
        return [file["state"] for file in await operator.all("/files")] == [state]

    async def is_quiet():
        return not await operator.all("/alerts")

    lines = example("going-live.md", "sh").splitlines()
    migrate, check, serve = (shlex.split(line, comments=True)[1:] for line in lines)
    async with live_site(duly) as site:
        clock, bank, mail = site.clock, site.bank, site.mail
        await site.run(*migrate)
        checked = (await site.run(*check)).stdout
        passed = {line.split()[1] for line in checked.splitlines() if line.startswith("ok")}
        assert passed >= {"TLS", "Issuer", "Mail", "Database", "Durability", "Sanctions", "Bank"}
        assert "for live mode" in checked
        assert (bank.pick_up(), mail.received) == ([], [])

        clock.go_to("09:00")
        daemon = await duly.start(*serve)
        assert (daemon.ready["api"], daemon.ready["admin"]) == (site.api, site.admin)
        assert site.database.query(CONNECTIONS) == "duly_daemon|f|t"

        ana, operator = site.user("ana"), site.staff("grace")
        await site.staff("ana").get("/files", 403)
        await ana.put("/v1/user", {"name": "Ana Ortiz", "email": "ana@example.com"})
        account = await ana.add_account(holder_name="Ana Ortiz", verified=False)
        await site.service("ana").post(f"/v1/payment-methods/{account}/verify", {})
        payment = await ana.pay(using=account, amount_cents=12345, same_day=True)
        assert (payment["state"], payment["value_date"]) == ("warehoused", str(clock.day))

        clock.go_to("10:00")  # the soft cutoff of the first same-day window
        await clock.run_until(lambda: file_is("sent"))
        (content,) = bank.pick_up()
        assert_valid(content, duly.folder)
        (entry,) = records(content, "6")
        assert (entry[1:12], entry[12:29].strip()) == ("27021000021", "987651234")
        assert amounts(content) == [12345]

        bank.acknowledge(content)
        await clock.run_until(lambda: file_is("acknowledged"))
        assert mail.received == []

        clock.go_to("13:00")  # when the Federal Reserve settles that window
        (letter,) = await clock.run_until(lambda: mail.received)
        paid = await ana.payment(payment)
        assert (paid["state"], paid["settlement_date"]) == ("settled", str(clock.day))
        assert mail.recipients == ["ana@example.com"]
        assert "$123.45" in letter.get_body("plain").get_content()
        (receipt,) = letter.iter_attachments()
        assert paid["receipt_number"] in text_of(receipt.get_content())

        await clock.run_until(is_quiet)
        assert "Audit: clean. Duly settled 1 payment, $123.45." in (await site.run("audit")).stdout
        daemon.terminate()
        assert daemon.wait(30) == 0
        assert bank.pick_up() == [content]
        assert '"level":"error"' not in daemon.log.read_text()
