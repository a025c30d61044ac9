"""Whether a user may send a Nacha file: in whose name it is, and whether it has debits."""

from dataclasses import dataclass

from gateway.remittance import in_ascii
from storage.model.users import User

_NAME_WIDTH = 16  # in a batch header
_SERVICE_SETS = "The service sets that with PUT /v1/user."


@dataclass(frozen=True, slots=True)
class OwnCompany:
    """The operator, as an ACH entry in their own name shows them."""

    id: str
    name: str

    def has_id(self, company_id: str) -> bool:
        """Banks take an id's first character to say only what kind of number the other nine are."""
        return company_id[-9:] == self.id[-9:]

    def has_name(self, company_name: str) -> bool:
        return _letters(company_name) == _letters(in_ascii(self.name)[:_NAME_WIDTH])


def why_not_their_id(
    user: User, company_id: str, own: OwnCompany, *, is_anothers: bool, is_first_file: bool
) -> str | None:
    """Return why the user may not send under this company id. Their first file may choose it."""
    if company_id in user.company_ids:
        return None
    if own.has_id(company_id):
        fault = "is this bank's own"
    elif is_anothers:
        fault = "is another user's"
    elif not is_first_file:
        fault = f"is not among this user's `company_ids` ({', '.join(user.company_ids) or 'none'})"
    else:
        return None
    return (
        f"The company id {company_id} {fault}. Check whose file this is, and how the user's id "
        "is spelt. If the company id is theirs to use, the service adds it to their `company_ids` "
        "with PUT /v1/user."
    )


def why_not_their_name(user: User, company_name: str, own: OwnCompany) -> str | None:
    if not own.has_name(company_name) or any(map(own.has_id, user.company_ids)):
        return None
    return (
        f"The company name {company_name} is this bank's own. Only a user whose `company_ids` "
        f"has the bank's, {own.id}, may send in that name."
    )


def why_no_debits(user: User) -> str | None:
    if user.may_originate_debits:
        return None
    return f"This is a debit, and this user does not have `may_originate_debits`. {_SERVICE_SETS}"


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, in_ascii(name))).upper()
