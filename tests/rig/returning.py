"""One way to start a site with either provider of ACH, and to have its bank send entries back."""

from dataclasses import dataclass

import pytest

from tests.rig.nacha import records, reply

_INCREASE_REASONS = {
    "R01": "insufficient_fund",
    "R02": "account_closed",
    "R03": "no_account",
    "R07": "authorization_revoked_by_customer",
    "R10": "customer_advised_unauthorized_improper_ineligible_or_incomplete",
    "R12": "account_sold_to_another_dfi",
    "R13": "invalid_ach_routing_number",
    "R14": "representative_payee_deceased_or_unable_to_continue_in_that_capacity",
    "R15": "beneficiary_or_account_holder_deceased",
    "R17": "file_record_edit_criteria",
}

by_either_provider = pytest.mark.parametrize("provider", ["nacha", "increase"])


@dataclass(frozen=True)
class Sent:
    account_number: str
    amount_cents: int
    identification: str | None
    addenda: str | None
    original: object


class FileBank:
    def __init__(self, world, bank):
        self.world, self.bank = world, bank
        self.settings = bank.settings(acknowledgement="none")

    def sent(self):
        found = []
        for content in self.bank.pick_up():
            notes = {line[87:]: line[3:83].rstrip() for line in records(content, "7")}
            found += [
                Sent(e[12:29].strip(), int(e[29:39]), e[39:54].strip(), notes.get(e[87:]), e)
                for e in records(content, "6")
            ]
        return found

    async def send_back(self, *returns):
        """Each is an entry, a code, and any text for its addenda."""
        text = "".join(reply(entry.original, *rest) for entry, *rest in returns)
        await self.bank.deliver(self.world, text)

    async def correct(self, entry, account, routing=None):
        change = ("C03", f"{routing}   {account}") if routing else ("C01", account)
        await self.send_back((entry, *change))


class IncreaseBank:
    def __init__(self, world):
        self.world, self.settings = world, {}

    def sent(self):
        return [
            Sent(t["account_number"], abs(t["amount"]), t["individual_id"], _addenda(t), t["id"])
            for t in self.world.provider.transfers()
        ]

    async def send_back(self, *returns):
        for entry, code, *text in returns:
            body = {"reason": _INCREASE_REASONS[code], "addenda_information": "".join(text) or None}
            await self.simulate(entry, "return", body)
        await self.world.settle()

    async def correct(self, entry, account, routing=None):
        body = {"corrected_account_number": account, "corrected_routing_number": routing}
        await self.simulate(entry, "create_notification_of_change", body)
        await self.world.settle()

    async def simulate(self, entry, action, body):
        url = f"{self.world.provider.url}/simulations/ach_transfers/{entry.original}/{action}"
        response = await self.world.http.post(url, json=body, headers={"Authorization": "Bearer x"})
        assert response.status_code == 200, response.text


async def start_with(provider, world, bank):
    other_end = FileBank(world, bank) if provider == "nacha" else IncreaseBank(world)
    await world.start(**other_end.settings)
    return other_end


def _addenda(transfer):
    addenda = transfer["addenda"]
    return addenda and addenda["freeform"]["entries"][0]["payment_related_information"]
