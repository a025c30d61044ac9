"""Who may see and do what in the console, and that what they type stays text."""

import html
import re
import time
from types import SimpleNamespace

import httpx

from daemon.console.sections import SECTIONS
from daemon.ops.catalog import ACTIONS
from daemon.ops.client import in_url
from tests.actors.test_files_by_hand import stuck_file
from tests.rig.clients import eventually
from tests.rig.console import HOSTILE, park_one, visiting


async def test_every_page_needs_a_login_shows_text_as_text_and_loads_nothing(world, visitor):
    pages = ["/", *(f"/console/{name}" for name in SECTIONS)]
    pages += [f"/console/do/{name}" for name in ACTIONS]
    assert {(await visitor.get(page)).status_code for page in pages} == {401}
    assert not await visitor.sign_in("service")
    await visitor.sign_in("operator")
    assert {(await visitor.get(page)).status_code for page in pages} == {200}

    payment = await park_one(world, HOSTILE, merchant=HOSTILE, reference=HOSTILE)
    await world.operator.post("/rail-holds", {"reason": HOSTILE})
    (letter, *_) = await world.operator.all("/mail")
    pages += [f"/console/payments/{payment['id']}", f"/console/mail/{letter['name']}"]
    pages += [f"/console/users/{in_url(HOSTILE)}"]
    shown = 0
    for page in pages:
        response = await visitor.get(page, params={"reference": HOSTILE, "back": HOSTILE})
        assert response.status_code == 200, page
        assert not re.search(r"<script|<img|(src|href)=\"(//|http)", response.text), page
        assert "default-src 'none'" in response.headers["content-security-policy"]
        shown += "&lt;script&gt;alert(1)&lt;/script&gt;" in response.text
    assert shown >= 6


async def test_signing_out_ends_every_copy_of_the_cookie_in_every_process(world, visitor):
    async def statuses(cookie):
        sent = {"Cookie": f"duly_visit={cookie}"}
        pages = [this.daemon.admin_url for this in world.running]
        return [(await world.http.get(page, headers=sent)).status_code for page in pages]

    await world.start()
    await visitor.sign_in("operator")
    elsewhere = visitor.cookies["duly_visit"]
    visitor.cookies.clear()
    await visitor.sign_in("operator")
    replaced = visitor.cookies["duly_visit"]
    await visitor.sign_in("operator")
    copy = visitor.cookies["duly_visit"]
    assert await statuses(copy) == [200, 200]
    await visitor.post("/console/sign-out")
    assert await statuses(copy) + await statuses(replaced) == [401] * 4
    assert await statuses(elsewhere) == [200, 200]
    assert await world.sql("select actor from audit_log where action = 'signOut'") == [
        ("operator:ana",)
    ]


async def test_the_console_lifts_the_hold_of_its_row_and_says_what_remains(world, visitor):
    for reason in ("a drill", "suspected fraud"):
        await world.operator.post("/rail-holds", {"rail": "ach", "reason": reason})
    secret = (await visitor.sign_in("operator"))[1]
    links = re.findall(
        r'href="(/console/do/lift\?.+?)"', (await visitor.get("/console/rails")).text
    )
    form = dict(httpx.URL(html.unescape(links[0])).params) | {"secret": secret, "reason": "over"}
    page = await visitor.post("/console/do/lift", data=form, follow_redirects=True)
    assert "still held on ACH (1 hold)" in page.text
    assert ("a drill" in page.text, "suspected fraud" in page.text) == (False, True)


async def test_the_restore_hold_is_shown_with_its_evidence(world, visitor):
    await world.sql(
        "insert into restore_holds (evidence) values ('the data was loaded from a dump')"
    )
    await visitor.sign_in("operator")
    for page in ("/", "/console/do/lift-restore-hold"):
        assert (
            "Evidence:</strong> the data was loaded from a dump" in (await visitor.get(page)).text
        )


async def test_the_console_takes_a_stuck_file_to_send_by_hand(empty_world, bank):
    world = empty_world
    await stuck_file(world, bank, "ready")
    async with visiting(world) as visitor:
        secret = (await visitor.sign_in("operator"))[1]
        assert "/do/file-take?" in (await visitor.get("/console/files")).text
        (file,) = await world.operator.all("/files")
        form = {"secret": secret, "name": file["name"], "reason": "down", "back": "/console/files"}
        page = await visitor.post("/console/do/file-take", data=form, follow_redirects=True)
    assert "Duly will not send this file." in page.text
    assert ("/do/file-take?" in page.text, "/do/file-sent?" in page.text) == (False, True)


async def test_a_forged_form_a_stale_login_and_support_release_nothing(world, visitor, monkeypatch):
    async def release(**form):
        form = {"id": payment["id"], "back": "https://example.com/"} | form
        return await visitor.post("/console/do/release", data=form)

    payment = await park_one(world)
    supports = (await visitor.sign_in("support"))[1]
    offered = (await visitor.get("/console/parked")).text
    assert ("/do/cancel" in offered, "/do/release" in offered) == (True, False)
    assert (await release(secret=supports)).status_code == 403
    secret = (await visitor.sign_in("operator"))[1]
    for form in ({}, {"secret": supports}, {"secret": "é"}):
        assert (await release(**form)).status_code == 403
    assert (await visitor.post(f"/parked/{payment['id']}/release")).status_code == 401
    with monkeypatch.context() as later:
        later.setattr(
            "daemon.console.logins.time", SimpleNamespace(time=lambda: time.time() + 43_201)
        )
        assert (await release(secret=secret)).status_code == 401
    assert await world.count("parked") == 1
    assert (await release(secret=secret)).headers["location"] == "/"
    await eventually(world.charged)


async def test_a_wrong_address_is_a_page_with_the_menu(ana):
    assert (await ana.get("/console")).headers["location"] == "/"
    for path in ("/console/nowhere", "/console/payments/7", "/console/users/nobody"):
        page = await ana.get(path)
        assert (page.status_code, "Sign out" in page.text) == (404, True)


async def test_signing_in_goes_back_only_to_a_page_of_the_console(world, visitor):
    for back, led_to in (("/console/log?actor=x", "/console/log?actor=x"), ("//example.com", "/")):
        asked = {"token": world.token("ana", "support"), "back": back}
        assert (await visitor.get("/console/sign-in", params=asked)).headers["location"] == led_to
