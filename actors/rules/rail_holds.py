"""Choosing which rail holds to lift. Another operator's rail hold is never lifted by a guess."""

from collections.abc import Sequence
from uuid import UUID

from actors.rules.refusals import Conflict
from storage.model.operator.rails import RailHold

_MOST_NAMED = 10


def holds_to_lift(holds: Sequence[RailHold], operator: str, id: UUID | None) -> list[RailHold]:
    """Choose among the holds on the rails that the operator named, or refuse.

    An id names one. Without an id, a lone hold is lifted whoever placed it, and of several only
    the operator's own. A hold that was placed on all rails at once counts as one.
    """
    holds = [hold for hold in holds if id in (None, hold.id)]
    if not holds:
        raise Conflict(None, "There is no such hold to lift.")
    is_lone = len({(hold.placed_by, hold.reason) for hold in holds}) == 1
    # The same request, sent twice, would otherwise go on to lift the hold that it had left.
    is_repeat = any(operator in hold.left_by for hold in holds)
    if id or (is_lone and not is_repeat):
        return holds
    own = [hold for hold in holds if hold.placed_by == operator]
    if own and len({hold.rail for hold in own}) == len(own):
        return own
    cause = (
        "Your own hold is lifted already"
        if is_repeat and not own
        else "There are several rail holds"
    )
    named = "; ".join(
        f'{hold.id} on {hold.rail}, by {hold.placed_by} for "{hold.reason}"'
        for hold in holds[:_MOST_NAMED]
    )
    raise Conflict("id", f"{cause}, so give the id of the hold to lift: {named}.")
