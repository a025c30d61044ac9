"""The two ways in which a call to a provider fails. They must never be confused."""


class Unanswered(Exception):
    """The provider may have acted, or may yet: a timeout, a cut connection, a 5xx."""

    def __init__(self, message: str, *, key_spent: bool = False) -> None:
        super().__init__(message)
        # The provider would replay this failure to the same idempotency key.
        self.key_spent = key_spent


class Refused(Exception):
    """The provider understood this request and will not do it. `code` holds no personal data."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code
