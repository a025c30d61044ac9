import html
import re
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from daemon.console.sections import SECTIONS
from daemon.console.sign_in import sandbox_link
from daemon.ops.catalog import ACTIONS
from daemon.store import open_store
from tests.actors.test_files_by_hand import stuck_file
from tests.rig.browser import browse
from tests.rig.clients import eventually
from tests.rig.extras import needs_program
from tests.rig.oauth import CLIENT, needs_oauth_server, oauth_server
from tests.rig.processes import free_port

HOSTILE = '"><script>alert(1)</script><img src=x onerror=alert(2)>{{7*7}}'


async def park_one(world, user_id="u1", **fields):
    service = world.service(user_id)
    payment = await service.pay(value_date="2027-01-05", **fields)
    await service.put("/v1/user", {"status": "frozen", "email": "ana@example.com"})
    await world.advance("2027-01-05")
    await service.put("/v1/user", {"status": "active"})
    return payment


@asynccontextmanager
async def visiting(world):
    url = world.running[0].daemon.admin_url
    async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as http:

        async def sign_in(*scopes):
            await http.get("/console/sign-in", params={"token": world.token("ana", *scopes)})
            return re.search('name="secret" value="(.+?)"', (await http.get("/")).text)

        http.sign_in = sign_in
        yield http


@pytest.fixture
async def visitor(world):
    async with visiting(world) as http:
        yield http


@needs_program("chromium")
async def test_an_operator_signs_in_finds_a_parked_payment_and_releases_it(world):
    def steps(page):
        page.goto(sandbox_link(world.settings(), world.running[0].daemon.admin_url))
        expect(page.locator(".alert")).to_contain_text("$45.00")
        page.get_by_role("link", name="Find a payment").click()
        page.get_by_label("Amount").fill("$45")
        page.get_by_label("Due or value date").fill("2027-01-05")
        page.get_by_role("button", name="Find").click()
        page.get_by_title(payment["id"]).click()
        expect(page.locator("h1")).to_contain_text(f"$45.00 to {HOSTILE}")
        page.get_by_role("link", name="Release", exact=True).click()
        page.get_by_role("button", name="Release").click()
        expect(page.get_by_role("status")).to_contain_text("Released.")
        page.get_by_role("link", name="Audit log").click()
        expect(page.locator("tbody tr").first).to_contain_text("releaseParked")

    payment = await park_one(world, HOSTILE, merchant=HOSTILE)
    await browse(steps)
    await eventually(world.charged)


@needs_program("chromium")
@needs_oauth_server
async def test_live_staff_sign_in_through_the_issuer_and_are_audited_by_name(empty_world):
    def steps(page):
        page.goto(f"{url}/console/sign-in?token={world.token('mallory', 'operator')}")
        page.locator("[name=login]").fill("grace")
        page.locator("[name=password]").fill("any")
        page.get_by_role("button", name="Sign-in").click()
        page.get_by_role("button", name="Continue").click()
        page.get_by_role("link", name="Hold releases").click()
        page.get_by_label("Reason").fill("a drill")
        page.get_by_role("button", name="Hold releases").click()
        expect(page.locator(".alert")).to_contain_text("Rail held")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("link", name="Sign in")).to_be_visible()

    world, port, bind = empty_world, free_port(), f"127.0.0.1:{free_port()}"
    console = {"url": (url := f"http://{bind}"), "client_id": CLIENT[0], "client_secret": CLIENT[1]}
    live = {"mode": "live", "clock_start": None, "encryption_keys": "a" * 43 + "="}
    live |= {"card": {"key": "sk_test_x"}, "sanctions": {"screened_by_bank": True}}
    live |= {
        "oauth": {"issuer": f"http://127.0.0.1:{port}"},
        "console": console,
        "admin_bind": bind,
    }
    async with open_store(world.settings(**live), migrate=True):
        await world.start(**live)
    with oauth_server(port, f"{url}/console/signed-in"):
        forged = await world.http.get(f"{url}/console/signed-in?state=a&code=b")
        assert forged.status_code == 401
        await browse(steps)
    assert await world.sql("select actor, action from audit_log order by number") == [
        ("operator:grace", "signIn"),
        ("operator:grace", "holdRails"),
    ]


async def test_every_page_needs_a_login_shows_text_as_text_and_loads_nothing(world, visitor):
    pages = ["/", "/console/payments", *(f"/console/{name}" for name in SECTIONS)]
    pages += [f"/console/do/{name}" for name in ACTIONS]
    assert {(await visitor.get(page)).status_code for page in pages} == {401}
    assert not await visitor.sign_in("service")
    await visitor.sign_in("operator")
    assert {(await visitor.get(page)).status_code for page in pages} == {200}

    payment = await park_one(world, HOSTILE, merchant=HOSTILE, reference=HOSTILE)
    await world.operator.post("/rail-holds", {"reason": HOSTILE})
    (letter, *_) = await world.operator.all("/mail")
    pages += [f"/console/payments/{payment['id']}", f"/console/mail/{letter['name']}"]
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
    secret = (await visitor.sign_in("operator"))[1]
    copy = visitor.cookies["duly_visit"]
    assert await statuses(copy) == [200, 200]
    await visitor.post("/console/sign-out", data={"secret": secret})
    assert await statuses(copy) + await statuses(replaced) == [401] * 4
    assert await statuses(elsewhere) == [200, 200]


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
