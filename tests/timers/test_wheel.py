from hypothesis import given
from hypothesis import strategies as st

from timers.wheel import TimerWheel

NOW_MS = 1_800_000_000_000
spans = st.integers(0, 40).flatmap(lambda bits: st.integers(0, 2**bits))
keys = st.integers(0, 20)
steps = st.one_of(
    st.tuples(st.just("insert"), keys, spans | st.integers(-100, 0)),
    st.tuples(st.just("cancel"), keys, st.none()),
    st.tuples(st.just("advance"), st.none(), spans),
)


@given(st.integers(0, 2**42), st.lists(steps, max_size=120))
def test_the_wheel_fires_what_a_sorted_list_would(now, steps):
    wheel, model = TimerWheel(now), {}
    for step, key, span in steps:
        if step == "insert":
            model[key] = max(now + span, now)
            wheel.insert(key, now + span, (model[key], key))
        elif step == "cancel":
            model.pop(key, None)
            wheel.cancel(key)
        else:
            now += span
            expected = sorted((deadline, key) for key, deadline in model.items() if deadline <= now)
            fired = wheel.advance(now)
            assert sorted(fired) == expected
            assert [deadline for deadline, _ in fired] == [deadline for deadline, _ in expected]
            model = {key: deadline for key, deadline in model.items() if deadline > now}
        assert set(wheel.keys()) == set(model)
        if model:
            assert now <= wheel.next_wake_ms() <= min(model.values())
        else:
            assert wheel.next_wake_ms() is None


def test_a_timer_a_year_away_is_reached_in_a_handful_of_wakes():
    wheel, deadline = TimerWheel(NOW_MS), NOW_MS + 365 * 86_400_000 + 12_345
    wheel.insert("rent", deadline, "rent")
    wakes = []
    while wheel:
        wakes.append(wheel.next_wake_ms())
        fired = wheel.advance(wakes[-1])
    assert (fired, wakes[-1]) == (["rent"], deadline)
    assert len(wakes) <= 7


def test_a_clock_that_steps_back_fires_nothing_early():
    wheel = TimerWheel(NOW_MS)
    wheel.insert("rent", NOW_MS + 5, "rent")
    assert wheel.advance(NOW_MS - 1000) == []
    assert wheel.advance(NOW_MS + 4) == []
    assert wheel.advance(NOW_MS + 5) == ["rent"]
