"""What the backend read from the feed: nothing missed, nothing twice, each payment's in order."""

from collections import Counter, defaultdict


def findings(evidence):
    seen, restores = evidence.diary.feed, sum(s.restored for s in evidence.diary.stoppages)
    if not seen.cursor:  # it never read any
        return
    if seen.refusals < restores:
        yield None, "a cursor from before a restore was taken"
    if any(times > 1 for times in Counter(id for id, _, _ in seen.items).values()):
        yield None, "the feed gave an item twice"
    moves = defaultdict(list)
    for _, payment_id, verb in seen.items:
        moves[payment_id] += [verb] * (verb != "amended")
    rows = evidence.payments | evidence.going_back
    for id in {id for id, state in seen.states.items() if state} - {*rows, *evidence.damaged}:
        yield None, f"the feed leaves payment {id}, which is not there"
    for id, row in rows.items():
        if seen.states.get(id) != row.state:
            yield None, f"the feed leaves {id} as {seen.states.get(id)}, and it is {row.state}"
        # After catching up, a reader has only the later moves.
        expected = row.moves[len(row.moves) - len(moves[id]) :] if seen.refusals else row.moves
        if moves[id] != list(expected):
            yield None, f"the feed has {moves[id]} for {id}, whose history has {row.moves}"
