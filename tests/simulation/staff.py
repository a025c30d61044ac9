"""What the site's operator does, as the runbook says."""

from datetime import timedelta

from tests.simulation import damage
from tests.simulation.auditor import ledgers

_REASON = {"reason": "the simulation"}


async def settle_doubts(site):
    """Ask the bank about each file that is in doubt, and tell Duly the answer."""
    for file in (await site.ask("GET", "/files")).json()["data"]:
        if file["state"] == "in_doubt":
            has_it = any(site.bank.root.glob(f"[or]*/{file['name']}"))
            await site.ask(
                "POST", f"/files/{file['name']}/{'sent' if has_it else 'resend'}", _REASON
            )


async def lift_hold(site):
    for _ in range(20):
        response = await site.ask("POST", "/hold/lift", _REASON)
        if response.is_success or "no hold" in response.text:
            return
        if "Correct what is stored" in response.text:
            await damage.repair_all(site)
        await site.advance(await site.now() + timedelta(minutes=5))
    raise AssertionError(response.text)


async def give_up_on_old_unknowns(site):
    """Answer the page for each refund or transfer that was never made, and can no longer be sent.

    Duly asks after one every ten minutes, and the clock stops each time. So one that is left for
    weeks makes its seed run out of time. Duly asks far less often after a damaged payment.
    A transfer that the bank has, or is about to have, is left for Duly to find by itself.
    """
    unknown = (
        "select payment_id, number from attempts where outcome is null and provider_ref is null "
        "and user_id not like 'damaged-%' and business_now() - claimed_at > case "
        "when provider = 'increase' then interval '3 days' "
        "when (rail, direction) = ('card', 'credit') then interval '1 day' end"
    )
    for row in (await site.sql(unknown)).split():
        payment_id, number = row.split("|")
        sent = ledgers.movements(site.world.folder, {}).get(payment_id, ())
        has_arrived = any(movement.attempt == int(number) for movement in sent)
        if not (has_arrived or site.network.is_delaying(payment_id)):
            await site.ask("POST", f"/unknown/{payment_id}/fail", _REASON)


async def give_up_on_the_unsent(site):
    """Fail each transfer or refund that Duly claimed, and then could not send again."""
    unknown = (
        "select id from payments where state = 'submitted' and (rail <> 'card' or kind = 'refund') "
        "and release_at < business_now() - interval '4 days'"
    )
    for payment_id in (await site.sql(unknown)).split():
        response = await site.ask("POST", f"/unknown/{payment_id}/fail", _REASON)
        assert response.is_success, f"{payment_id} was left unknown: {response.text}"


async def resolve_refused_refunds(site):
    """Stripe refused these for being more than was left, or the operator has given up on them."""
    refused = (
        "select b.id from breaks b join payments p on p.id = b.payment_id "
        "where b.resolved_at is null and p.kind = 'refund' "
        "and (p.reason = 'nothing_left' or (p.rail, p.reason) = ('card', 'never_sent'))"
    )
    for break_id in (await site.sql(refused)).split():
        await site.ask("POST", f"/breaks/{break_id}/resolve", _REASON)


async def close_a_day(site, day):
    await site.ask("POST", "/calendars/ach/changes", {"date": str(day), "closed": True} | _REASON)


async def release_parked(site, users):
    """Release a few of these users' payments, but none under review, which would clear a name."""
    parked = (await site.ask("GET", "/parked")).json()["data"]
    theirs = [p for p in parked if p["user_id"] in users and not p["sanctions_matches"]]
    for payment in theirs[:3]:
        await site.ask("POST", f"/parked/{payment['id']}/release")
