"""Stripe's errors and form parameters, as the simulator checks them."""

import re
from urllib.parse import parse_qsl

from gateway.simulator.ledger import Json


class StripeError(Exception):
    """An error reply in Stripe's form."""

    def __init__(
        self, status: int, message: str, type: str = "invalid_request_error", **details: object
    ) -> None:
        super().__init__(message)
        self.status = status
        self.body: Json = {"error": {"type": type, "message": message, **details}}


class Form:
    """A request's parameters. Each is taken once, and `finish` refuses any that are left."""

    def __init__(self, encoded: str) -> None:
        self._left = dict(parse_qsl(encoded, keep_blank_values=True))

    def optional(self, name: str) -> str | None:
        return self._left.pop(name, None)

    def required(self, name: str) -> str:
        if not (value := self.optional(name)):
            message = f"Missing required param: {name}."
            raise StripeError(400, message, code="parameter_missing", param=name)
        return value

    def integer(self, name: str, default: int | None = None) -> int:
        if default is not None and name not in self._left:
            return default
        if not re.fullmatch(r"[0-9]{1,18}", text := self.required(name)):
            message = f"{name} must be an integer."
            raise StripeError(400, message, code="parameter_invalid_integer", param=name)
        return int(text)

    def flag(self, name: str) -> bool:
        text = (self.optional(name) or "false").lower()
        if text not in ("true", "false"):
            raise StripeError(400, f"{name} must be true or false.", param=name)
        return text == "true"

    def nested(self, name: str) -> dict[str, str]:
        keys = [key for key in self._left if key.startswith(f"{name}[") and key.endswith("]")]
        return {key[len(name) + 1 : -1]: self._left.pop(key) for key in keys}

    def metadata(self) -> dict[str, str]:
        metadata = self.nested("metadata")
        if len(metadata) > 50 or any(len(k) > 40 or len(v) > 500 for k, v in metadata.items()):
            message = "Metadata takes 50 keys of 40 characters, with values of 500."
            raise StripeError(400, message, param="metadata")
        return metadata

    def card_types(self) -> list[str]:
        types = list(self.nested("allowed_payment_method_types").values())
        if types not in ([], ["card"]):
            message = "The simulator knows only cards."
            raise StripeError(400, message, param="allowed_payment_method_types")
        return types

    def finish(self) -> None:
        for name in self._left:
            message = f"Received unknown parameter: {name}"
            raise StripeError(400, message, code="parameter_unknown", param=name)
