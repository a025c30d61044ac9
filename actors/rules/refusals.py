"""Why an instruction is not carried out. Each message gives the cause and the remedy."""


class Refusal(Exception):
    def __init__(self, field: str | None, message: str) -> None:
        super().__init__(message)
        self.field = field


class Invalid(Refusal):
    """The instruction is wrong in itself."""


class Conflict(Refusal):
    """The instruction does not fit the state that things are in."""


class Missing(Refusal):
    """It names something that does not exist, or that belongs to someone else."""


class Forbidden(Refusal):
    """The caller may not give it."""
