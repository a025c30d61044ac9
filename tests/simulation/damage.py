"""Users whose rows are damaged, as by a slip in psql, and stay so while everyone else is paid."""

from datetime import timedelta

from tests.simulation.careless.person import Person

_WRAP = "{0} = jsonb_build_object('was', {0})", "{0} = coalesce({0} -> 'was', {0})"
_MISTYPE = """{0} = '{{"a": 1}}'""", "{0} = '{{}}'"
_LOSE_ZONE = "{0} = 'Mars/Olympus'", "{0} = 'America/New_York'"
# Each is a table, its column, and the assignments that damage it and repair it.
DAMAGE = {
    "a payment's timing": ("payments", "timing", _WRAP),
    "a payment's zone": ("payments", "captured_zone", _LOSE_ZONE),
    "a schedule's series": ("schedules", "series", _WRAP),
    "a schedule's zone": ("schedules", "time_zone", _LOSE_ZONE),
    "a method's metadata": ("payment_methods", "metadata", _MISTYPE),
    "a user's metadata": ("users", "metadata", _MISTYPE),
}


async def strike(kind, when, site, timeline, diary):
    """Give a new user a weekly charge and a weekly debit, and later damage their rows."""
    person = Person(kind, 0, site, timeline, diary, (await site.now()).date())
    person.user = f"damaged-{len(diary.damaged_users)}"
    diary.damaged_users.add(person.user)
    terms = {"amount_cents": 4500, "repeat": {"every": "week"}}
    terms["start"] = str(person.first_day + timedelta(1))
    for method_id in (await person.add_card(), await person.add_account("4321")):
        body = terms | {"name": method_id, "payment_method_id": method_id}
        await person.must("POST", "/v1/schedules", body)
    await timeline.wait_until(when)
    await site.sql(_update(kind, person.user, repairs=False))
    site.network.struck["a damaged row"] += 1


async def repair_all(site):
    await site.sql("".join(_update(kind, "damaged-%", repairs=True) for kind in DAMAGE))


def is_about_the_damaged(finding, query):
    """A break for an update that could not be applied names only the provider's id."""
    refs = query("select provider_ref from attempts where user_id like 'damaged-%'").split()
    return (finding.user_id or "").startswith("damaged-") or any(r in finding.detail for r in refs)


def _update(kind, users, repairs):
    table, column, assignments = DAMAGE[kind]
    return (
        f"set session_replication_role = replica; update {table} "
        f"set {assignments[repairs].format(column)} "
        f"where {'id' if table == 'users' else 'user_id'} like '{users}';"
    )
