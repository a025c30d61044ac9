"""Working through many users' rows so that one bad row does not stop the others.

A row that fails is logged, named by the alert `bad_rows`, and left as it is. If it is a payment,
its claim or its recovery comes to it later.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from uuid import UUID

import structlog

from gateway.errors import OutcomeUnknown
from storage.errors import Unavailable
from storage.postgres.failures import note_bad_row

log = structlog.get_logger()

Keys = Sequence[tuple[str, UUID]]  # each is a user and a row's id
KeyT = TypeVar("KeyT", bound=tuple[Any, ...])  # which begins with those two


@contextmanager
def passing_over(job: str, user_id: str, id: object) -> Iterator[None]:
    """Run the work on one row, and go on if it fails. An outage is no fault of the row's."""
    try:
        yield
    except (Unavailable, OutcomeUnknown):
        raise
    except Exception:
        log.exception("a row was passed over", job=job, user_id=user_id, id=str(id))
        note_bad_row(user_id, id)


async def skipping_bad_rows(
    work: Callable[[Sequence[KeyT]], Awaitable[None]], page: Sequence[KeyT], job: str
) -> list[KeyT]:
    """Run `work` on the page or, if that fails, on each row alone. Return the rows that failed.

    When it fails, `work` must leave nothing done, as one transaction does.
    """
    if len(page) > 1:
        try:
            await work(page)
        except (Unavailable, OutcomeUnknown):
            raise
        except Exception:
            return [bad for key in page for bad in await skipping_bad_rows(work, [key], job)]
        return []
    for user_id, id, *_ in page:
        with passing_over(job, user_id, id):
            await work(page)
            return []
    return list(page)
