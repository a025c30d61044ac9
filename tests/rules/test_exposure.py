"""Which of a batch's entries, and of its user's other payments, fit an exposure limit."""

import pytest

from actors.rules.originators.exposure import Exposure
from storage.model.operator.originators import ExposureGroup
from tests.rules.records import OTHER_ID, credit

UNCHANGED, AMENDED, ALONE = "unchanged", "amended", "alone"


@pytest.mark.parametrize(
    ("exposed", "has_begun", "due", "released"),
    [
        (0, False, [(UNCHANGED, 40), (AMENDED, 60)], [40, 60]),
        (1, False, [(UNCHANGED, 40), (AMENDED, 60)], []),
        (0, False, [(AMENDED, 60), (ALONE, 1), (UNCHANGED, 40)], [60, 40]),
        (0, False, [(UNCHANGED, 40), (ALONE, 1), (AMENDED, 60)], [40, 60]),
        (10, True, [(AMENDED, 51), (UNCHANGED, 40)], [40]),
        (10, True, [(AMENDED, 95), (ALONE, 90)], [90]),
        (10, True, [(AMENDED, 50), (UNCHANGED, 40)], [50, 40]),
        (10, True, [(AMENDED, 50), (AMENDED, 45), (AMENDED, 40)], [50, 40]),
        (200, True, [(UNCHANGED, 40), (AMENDED, 1), (ALONE, 1)], [40]),
    ],
)
def test_a_limit_of_a_dollar_keeps_room_for_a_batch_and_is_not_passed_by_its_amendments(
    exposed, has_begun, due, released
):
    unchanged, amended = (sum(c for k, c in due if k == kind) for kind in (UNCHANGED, AMENDED))
    user_id, day = credit().user_id, credit().timing.target
    sums = (exposed, unchanged + amended, unchanged, amended, 0)
    exposure = Exposure({user_id: 100}, [ExposureGroup(user_id, OTHER_ID, day, *sums, has_begun)])
    gone = []
    for kind, cents in due:
        changes = ("amount_cents",) if kind == AMENDED else ()
        batch_id = None if kind == ALONE else OTHER_ID
        if exposure.fits(entry := credit(amount_cents=cents, amended=changes, batch_id=batch_id)):
            exposure.take(entry)
            gone.append(cents)
        else:
            exposure.hold(entry)
    assert gone == released


@pytest.mark.parametrize(
    ("exposed", "has_begun", "fits"),
    [
        (0, False, [True, False]),  # the batch goes whole, though part of it is still held
        (0, True, [True, False]),
        (1, False, [False, True]),
        (1, True, [True, True]),
    ],
)
def test_room_is_kept_for_a_batchs_held_entries_once_they_all_fit(exposed, has_begun, fits):
    entry = credit(amount_cents=60, amended=("value_date",), batch_id=OTHER_ID)
    batch = ExposureGroup(
        entry.user_id,
        OTHER_ID,
        entry.timing.target,
        exposed_cents=exposed,
        waiting_cents=100,
        unchanged_cents=0,
        amended_cents=60,
        held_cents=40,
        has_begun=has_begun,
    )
    exposure = Exposure({entry.user_id: 100}, [batch])
    if entry_fits := exposure.fits(entry):
        exposure.take(entry)
    assert [entry_fits, exposure.fits(credit(amount_cents=1))] == fits
