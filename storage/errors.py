"""The ways in which the database can fail a caller."""


class Unavailable(Exception):
    """The database did not answer. If that was to a commit, it may or may not have happened."""


class Duplicate(Exception):
    """A write would have violated the unique index that `index` names."""

    def __init__(self, index: str) -> None:
        super().__init__(f"a row like this is already in {index}")
        self.index = index


class WrongDatabase(Exception):
    """This program, with these settings, must not use this database."""


class DamagedRow(ValueError):
    """A stored row has values that its record cannot have. The message leaves those values out."""

    def __init__(self, user_id: str, id: str, columns: list[str]) -> None:
        super().__init__(f"the stored row {id} is damaged, in {', '.join(columns) or 'its terms'}")
        self.user_id, self.id, self.columns = user_id, id, columns
