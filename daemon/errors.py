"""Errors that a command reports in a sentence, with no traceback."""

from actors.rules.refusals import Refusal
from gateway.core.conformance import Nonconforming
from gateway.errors import FolderTrouble, OutcomeUnknown, certificate_trouble
from gateway.ofac import BadList
from storage.errors import Unavailable, WrongDatabase
from storage.file_record import RecordError
from storage.postgres.cluster import ClusterError


class CannotProceed(Exception):
    """A command cannot go on. The message names the cause and the remedy."""


def sole_cause(error: BaseException) -> BaseException:
    """Unwrap an exception group whose exceptions are all of one type, and return the first."""
    while isinstance(error, BaseExceptionGroup) and len({type(e) for e in error.exceptions}) == 1:
        error = error.exceptions[0]
    return error


def expected_error_message(raised: BaseException) -> str | None:
    """Return the message for an expected error, or None for one that needs its traceback."""
    match error := sole_cause(raised):
        case (
            CannotProceed()
            | ClusterError()
            | WrongDatabase()
            | BadList()
            | RecordError()
            | Nonconforming()
        ):
            return str(error)
        case Refusal():
            return f"{error.field}: {error}" if error.field else str(error)
        case Unavailable():
            return f"The database cannot be used: {error}. Check it, and DULY_DATABASE_URL."
        case FolderTrouble():
            return (
                f"Nacha files cannot be exchanged, since {error}. Check the DULY_NACHA__ settings."
            )
        case OutcomeUnknown():
            return f"A provider failed: {error}. Check its URL and its key in the settings."
        case OSError(filename=str()):
            return f"{error.filename}: {error.strerror}."
    return None


def why_unreachable(error: BaseException) -> str:
    """Say why a server could not be reached. httpx's own error for a bad certificate is blank."""
    return certificate_trouble(error) or str(error) or type(error).__name__
