"""The errors that refuse a command. Each message gives the cause and the remedy."""


class Refusal(Exception):
    """A command is refused. `field` names the part of the request at fault, if one is."""

    def __init__(self, field: str | None, message: str) -> None:
        super().__init__(message)
        self.field = field


class Invalid(Refusal):
    """The command is wrong in itself."""


class Conflict(Refusal):
    """The command does not fit the state that things are in."""


class Missing(Refusal):
    """The command names something that does not exist, or that belongs to someone else."""


class Forbidden(Refusal):
    """The caller may not give this command."""


class Gone(Refusal):
    """What the request goes on from is no longer there."""
