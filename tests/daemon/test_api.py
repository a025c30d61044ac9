import pytest
import trio

from daemon.api.middleware import MAX_BODY_BYTES
from daemon.api.rate_limits import CallerLimiter
from tests.rig.clients import CARD, eventually, fields_of
from tests.rig.world import csv_row

JSON = {"Content-Type": "application/json"}


async def test_bad_input_names_its_field_and_changes_nothing(world):
    user = world.user()
    expiring, theirs = (
        await user.add_card(exp_year=2027, exp_month=1),
        await world.user("u2").card(),
    )
    await user.card()
    await world.jump("2027-02-01")
    before = await world.sql("select count(*) from changes")
    for fields, status, field, remedy in [
        ({"start": "2027-01-31"}, 422, "start", "Give 2027-02-01 or a later"),
        ({"time_zone": "Mars/Olympus"}, 422, "time_zone", "IANA name"),
        ({"amount_cents": 45.5}, 422, "amount_cents", "whole cents"),
        ({"amount_cents": "4500"}, 422, "amount_cents", "whole cents"),
        ({"amount_cents": True}, 422, "amount_cents", "whole cents"),
        ({"amount_cents": 49}, 422, "amount_cents", "$0.50 to $999,999.99"),
        ({"amount_cents": 2**63}, 422, "amount_cents", "$0.50 to $999,999.99"),
        ({"using": expiring}, 422, "payment_method_id", "expired in January 2027"),
        ({"using": theirs}, 404, "payment_method_id", "GET /v1/payment-methods"),
        ({"name": "a\0b"}, 422, "name", "control characters"),
        ({"time": "6am"}, 422, "time", "HH:MM"),
        ({"ammount": 1}, 422, "ammount", "spelling"),
        ({"repeat": {"every": "month", "days": [30, 31]}}, 422, "repeat.days", "Remove one"),
        ({"direction": "credit"}, 403, "direction", "service"),
    ]:
        problem = await user.schedule(**{"start": "2027-03-01"} | fields, status=status)
        assert (fields_of(problem), problem["status"]) == ([field], status)
        assert remedy in problem["detail"]
    assert fields_of(await user.pay(value_date="2027-01-31", status=422)) == ["value_date"]
    assert await world.sql("select count(*) from changes") == before
    assert await user.payments() == []


async def test_a_malformed_request_is_a_problem_and_never_a_500(world):
    user = world.user()
    for method, path, body, headers, status in [
        ("POST", "/v1/schedules", b'{"name": ', JSON, 400),
        ("POST", "/v1/schedules", b"\xff", JSON, 400),
        ("POST", "/v1/schedules", b"[" * 5000, JSON, 400),
        ("POST", "/v1/schedules", b"[" * 500 + b"]" * 500, JSON, 422),
        ("POST", "/v1/schedules", b"null", JSON, 422),
        ("POST", "/v1/schedules", b"", JSON, 422),
        ("POST", "/v1/schedules", b"name=Gym", {}, 415),
        ("POST", "/v1/schedules", b" " * (MAX_BODY_BYTES + 1), JSON, 413),
        ("GET", "/v1/schedules/not-an-id", b"", {}, 404),
        ("GET", "/v1/nothing", b"", {}, 404),
        ("PUT", "/v1/payments", b"", {}, 405),
    ]:
        response = await user.request(method, path, body, headers=headers)
        assert response.status_code == status, response.text
        assert response.headers["content-type"] == "application/problem+json"
    for params in ({"limit": 101}, {"cursor": "x"}, {"date": "soon"}, {"userid": "u2"}):
        assert fields_of(await user.get("/v1/payments", status=422, **params)) == list(params)


async def test_a_profile_is_updated_field_by_field(world):
    user = world.user()
    assert (await user.get("/v1/user"))["time_zone"] == "America/New_York"
    profile = {"name": "Zoë", "email": "zoe@example.com", "address": {"city": "Duluth"}}
    await user.put("/v1/user", profile | {"time_zone": "America/Chicago"})
    await user.put("/v1/user", {"daily_limit_cents": 1}, status=403)
    await user.put("/v1/user", {"status": "active"}, status=403)
    assert (await user.schedule("2027-01-05"))["time_zone"] == "America/Chicago"
    await world.service().put("/v1/user", {"status": "frozen"})
    assert (await user.get("/v1/user")).items() >= (profile | {"status": "frozen"}).items()
    await user.pay(status=409)


async def test_a_card_reads_back_without_its_number(world):
    user = world.user()
    card = await user.post("/v1/payment-methods", CARD | {"name": "Everyday"}, status=201)
    expected = {"name": "Everyday", "last4": "4242", "exp_year": 2035, "brand": "visa"}
    assert card.items() >= (expected | {"funding": "credit", "status": "active"}).items()
    assert await user.all("/v1/payment-methods") == [card]
    for wrong, field in (
        ({"exp_year": 2026}, "exp_year"),
        ({"number": "4242424242424241"}, "number"),
        ({"cvc": "12"}, "cvc"),
        ({"name": "4242 4242 4242 4242"}, "name"),
    ):
        assert fields_of(await user.post("/v1/payment-methods", CARD | wrong, 422)) == [field]


async def test_a_token_is_taken_only_if_it_is_nobody_elses_or_the_service_vouches(world):
    user, add = world.user(), "/v1/payment-methods"
    await world.load([csv_row("u2")])
    card = {"customer": "cus_x", "token": "pm_x", "last4": "1111", "exp_month": 1, "exp_year": 2040}
    await world.http.post(f"{world.provider.url}/sandbox/cards", json=[card])
    for token in ("pm_u2", "pm_x", "pm_unknown"):
        assert fields_of(await user.post(add, {"type": "card", "token": token}, 422)) == ["token"]
    await world.service().post(add, {"type": "card", "token": "pm_u2"}, status=422)
    vouched = await world.service().post(add, {"type": "card", "token": "pm_x"})
    loose = await user.post(add, {"type": "card", "token": "pm_card_visa"})
    for method in (vouched, loose):
        await user.pay(using=method["id"])
    await world.settle()
    assert len(world.provider.charges()) == 2


async def test_another_users_objects_do_not_exist(world):
    owner, other = world.user(), world.user("u2")
    schedule = await owner.monthly("2027-01-05")
    payment = f"/v1/payments/{(await owner.payments())[0]['id']}"
    for method, path, body in [
        *((verb, path, {}) for verb in ("GET", "PATCH", "DELETE") for path in (schedule, payment)),
        *(("POST", f"{schedule}/{verb}", None) for verb in ("pause", "resume")),
        ("POST", f"{schedule}/skip", {"due_date": "2027-01-05"}),
        ("POST", f"{payment}/retry", None),
        ("DELETE", f"/v1/payment-methods/{owner.card_id}", None),
    ]:
        assert (await other.request(method, path, body)).status_code == 404
    assert await other.payments(schedule_id=schedule.rpartition("/")[2], date="2027-02-05") == []
    await other.get("/v1/payments", status=403, user_id="u1")
    await world.user(token=world.token("backend", "service")).get("/v1/schedules", status=422)


async def test_a_repeated_post_is_replayed_and_another_body_under_its_key_is_refused(world):
    user = world.user()
    body = {"name": "Gym", "amount_cents": 4500, "start": "2027-01-05"}
    body["payment_method_id"] = await user.card()
    await user.post("/v1/schedules", body | {"amount_cents": 1}, key="k", status=422)
    first = await user.post("/v1/schedules", body, key="k", status=201)
    assert (
        await user.post("/v1/schedules", dict(reversed(body.items())), key="k", status=201) == first
    )
    await user.post("/v1/schedules", body | {"name": "Pool"}, key="k", status=422)
    cards = [await user.post("/v1/payment-methods", CARD, key="card") for _ in range(2)]
    assert cards[0] == cards[1]
    assert await world.user("u2").post("/v1/payment-methods", CARD, key="card") != cards[0]
    assert len(await user.all("/v1/schedules")) == 1


async def test_a_payments_key_is_required_and_holds_for_good(world):
    user, answers = world.user(), []
    body = {"merchant": "Gym", "amount_cents": 4500, "payment_method_id": await user.card()}
    await user.post("/v1/payments", body, status=400)

    async def send():
        answers.append((await user.request("POST", "/v1/payments", body, key="k")).status_code)

    async with (
        world.services.store.database.transaction("test") as tx,
        trio.open_nursery() as tasks,
    ):
        await tx.rows("select from users for update")  # so that the first request is still running
        tasks.start_soon(send)
        tasks.start_soon(send)
        await eventually(lambda: answers)
        await tx.script("commit; begin")
    assert answers == [409, 201]
    await world.settle()
    await world.sql("delete from api_replies")
    assert (await user.post("/v1/payments", body, key="k"))["state"] == "settled"
    await user.post("/v1/payments", body | {"amount_cents": 4600}, key="k", status=422)
    await world.settle()
    assert len(world.provider.charges()) == 1


async def test_a_payment_can_be_changed_until_its_release_and_not_after(world):
    user = world.user()
    path = f"/v1/payments/{(await user.pay(value_date='2027-01-05', time='15:00'))['id']}"
    amended = await user.patch(path, {"value_date": "2027-03-20", "amount_cents": 5000})
    assert (amended["due_date"], amended["release_at"]) == ("2027-01-05", "2027-03-20T19:00:00Z")
    await world.advance("2027-03-20")
    await user.patch(path, {"amount_cents": 100}, status=409)
    await user.delete(path, status=409)
    assert [charge["amount"] for charge in world.provider.charges()] == [5000]


async def test_an_amendment_cannot_bring_a_payment_before_its_release_after(world):
    user = world.user()
    payment = await user.pay(value_date="2027-01-20", release_after="2027-01-09T20:00:00Z")
    path = f"/v1/payments/{payment['id']}"
    await user.patch(path, {"value_date": "2027-01-08"}, status=422)
    amended = await user.patch(path, {"value_date": "2027-01-09"})
    assert amended["release_at"] == amended["release_after"] == "2027-01-09T20:00:00Z"


async def test_a_future_date_lists_what_is_planned_and_those_can_be_read_and_cancelled(world):
    user = world.user()
    for _ in range(4):
        await user.monthly("2027-01-05")
    await user.post(f"{await user.monthly('2027-01-05')}/pause")
    await user.monthly("2027-01-06")
    await user.pay(value_date="2027-06-05")
    planned = await user.payments(date="2027-06-05", limit=2)
    assert len({payment["id"] for payment in planned}) == len(planned) == 5

    one = next(payment for payment in planned if payment["schedule_id"])
    assert await user.payment(one) == one
    await user.patch(f"/v1/payments/{one['id']}", {"amount_cents": 100}, status=409)
    await user.delete(f"/v1/payments/{one['id']}")
    await world.advance("2027-06-05")
    paid = await user.payments(date="2027-06-05", state="settled")
    assert {p["id"] for p in paid} == {p["id"] for p in planned} - {one["id"]}


async def test_schedules_are_listed_in_pages_and_found_by_name_and_reference(world, monkeypatch):
    user = world.user()
    for n in range(5):
        await user.schedule(
            "2027-01-05", {"every": "day"}, name=f"Bill '{n}", reference=f"L-{n % 2}"
        )
    assert len(await user.all("/v1/schedules", limit=2)) == 5
    assert len(await user.all("/v1/schedules", reference="L-1")) == 2
    assert [s["name"] for s in await user.all("/v1/schedules", name="Bill '3")] == ["Bill '3"]
    monkeypatch.setattr("actors.commands.upcoming._SCHEDULES_PER_PAGE", 2)
    assert len(await user.payments(date="2027-02-01")) == 5


async def test_each_caller_has_a_rate_limit_of_their_own(empty_world):
    world = empty_world
    await world.start(rate_limit={"user_per_second": 0.01})
    await world.user().get("/v1/user")
    response = await world.user().request("GET", "/v1/user")
    assert response.status_code == 429
    assert 60 < int(response.headers["retry-after"]) <= 100
    await world.user("u2").get("/v1/user")


def test_a_caller_may_burst_and_is_admitted_again_after_the_wait():
    limiter = CallerLimiter()
    waits = [limiter.wait_seconds("u1", 2, now=100) for _ in range(11)]
    assert waits == [0] * 9 + [0.5, 0.5]
    assert limiter.wait_seconds("u1", 2, now=100.5) == 0


async def test_openapi_has_the_promised_operations(world):
    document = await world.user(token="").get("/openapi.json")
    operations = {op["operationId"] for path in document["paths"].values() for op in path.values()}
    assert operations >= {
        *("addPaymentMethod", "listPaymentMethods", "deletePaymentMethod"),
        *("scheduleTransaction", "listSchedules", "getSchedule"),
        *("updateTransaction", "deleteTransaction", "makePayment", "listTransactions"),
    }


@pytest.mark.parametrize("verb", ["advance_to", "jump_to"])
async def test_the_clock_only_goes_forward(world, verb):
    moved = await world.operator.post("/clock", {verb: "2027-02-01T00:00:00Z"})
    assert moved["now"].startswith("2027-02-01T00:00:")
    assert fields_of(await world.operator.post("/clock", {verb: "2027-01-31T00:00:00Z"}, 422)) == [
        verb
    ]


async def test_metrics_count_outcomes_and_name_no_user(world):
    await world.user("someone").pay()
    await world.settle()
    text = (await world.staff().request("GET", "/metrics")).text
    assert 'duly_payment_outcomes_total{rail="card",reason="",state="settled"} 1.0' in text
    assert "duly_leases_held 8.0" in text
    assert "someone" not in text
