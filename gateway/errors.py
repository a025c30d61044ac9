"""How calls to the outside fail. An unknown outcome must never be taken for a refusal."""

import re
import ssl

_LONGEST_QUOTE = 300


class OutcomeUnknown(Exception):
    """The provider may have acted, or may yet: a timeout, a cut connection, a 5xx."""

    def __init__(self, message: str, *, key_spent: bool = False) -> None:
        super().__init__(message)
        # The provider would replay this failure to the same idempotency key.
        self.key_spent = key_spent


class AccountTrouble(OutcomeUnknown):
    """The provider turns the operator's own key or account away. The message is in its words.

    It did nothing with this request, but that says nothing of any earlier one.
    """


class Refused(Exception):
    """The provider understood this request and will not do it. `code` holds no personal data."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


class NotAllowedNow(Refused):
    """The request is well formed, but the state of the operator's account forbids it."""

    def __init__(self, code: str, words: str) -> None:
        super().__init__(code)
        self.words = words


class BadSignature(Exception):
    """A webhook could not be verified as its provider's."""


class UnreadableWebhook(Exception):
    """A webhook has its provider's signature, but its body is not an event that Duly can read."""


class KeyConflict(Exception):
    """Something else has used one of this installation's keys, for a different request."""


class Undelivered(Exception):
    """A notice may not have arrived. The message holds no address."""

    def __init__(self, message: str, *, final: bool = False, gone: bool = False) -> None:
        super().__init__(message)
        self.final = final or gone  # trying again would be no use
        self.gone = gone  # nor would sending anything else there


def quotable(message: str) -> str:
    """Return a provider's message as it may be stored and shown: with no key or long number."""
    plain = re.sub(r"\b[sr]k_\S+|\d{7,}", "[hidden]", message)
    return "".join(filter(str.isprintable, " ".join(plain.split())))[:_LONGEST_QUOTE]


def certificate_trouble(error: BaseException) -> str | None:
    """Say what is wrong with a server's certificate, if that is what caused the error."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return (
                f"its certificate is not trusted ({cause.verify_message}). For a private "
                "authority, name a file that has its certificate in SSL_CERT_FILE"
            )
        cause = cause.__cause__ or cause.__context__
    return None


class FolderTrouble(OutcomeUnknown):
    """One of the bank's folders for Nacha files could not be reached, read or written."""
