"""Reading an attempt's request back, with what its row holds for it."""

from dataclasses import MISSING, fields
from typing import Any, Generic, TypeVar, cast

from pydantic import TypeAdapter

from storage.model.payments import Attempt

R = TypeVar("R")


class RequestReader(Generic[R]):
    """Gives the whole of a request, which is stored without its nulls, its key and its amount."""

    def __init__(self, kind: type[R]) -> None:
        self._kind, self._adapter = kind, TypeAdapter(kind)
        self._nulls = {
            each.name: None for each in fields(cast(Any, kind)) if each.default is MISSING
        }

    def of(self, attempt: Attempt) -> R:
        if isinstance(attempt.request, self._kind):  # it has just been claimed
            return attempt.request
        in_its_row = {
            "user_id": attempt.user_id,
            "payment_id": attempt.payment_id,
            "attempt": attempt.number,
            "amount_cents": attempt.amount_cents,
        }
        return self._adapter.validate_python(self._nulls | in_its_row | attempt.request)
