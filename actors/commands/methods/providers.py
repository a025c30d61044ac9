"""The providers with which new payment methods are saved."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from actors.rules.refusals import Invalid
from gateway.bank import BankProvider
from gateway.cards import CardProvider


class OwnAccounts(NamedTuple):
    """The two accounts in the core that are Duly's to use."""

    suspense: str  # has the money of the credits that are on their way
    settlement: str  # is the other side of all that has settled with a provider


class CoreProvider(Protocol):
    """The operator's core, as the saving of a method sees it."""

    name: str
    own: OwnAccounts

    async def has_account(self, number: str) -> bool: ...


@dataclass(frozen=True, slots=True)
class MethodProviders:
    """The providers of new cards, bank accounts and core accounts. A live site may lack any."""

    cards: CardProvider | None
    bank: BankProvider | None
    core: CoreProvider | None = None

    def for_cards(self) -> CardProvider:
        if self.cards is None:
            raise Invalid("type", "This installation has no card provider. Use a bank account.")
        return self.cards

    def for_accounts(self) -> BankProvider:
        if self.bank is None:
            raise Invalid("type", "This installation has no bank. Use a card.")
        return self.bank

    def for_core(self) -> CoreProvider:
        if self.core is None:
            raise Invalid("type", "This installation has no core. Set DULY_CORE__URL to use one.")
        return self.core
