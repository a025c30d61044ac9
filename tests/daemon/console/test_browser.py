"""The console in Chromium: by keyboard, on a phone, and through a real OAuth issuer."""

import re
from contextlib import asynccontextmanager

from playwright.sync_api import expect

from daemon.console.sections import SECTIONS
from daemon.console.sign_in import sandbox_link
from daemon.store import open_store
from tests.actors.test_files_by_hand import stuck_file
from tests.rig.browser import browse
from tests.rig.clients import eventually
from tests.rig.console import HOSTILE, park_one
from tests.rig.extras import NODE_MODULES, needs, needs_program
from tests.rig.nacha import payroll
from tests.rig.oauth import CLIENT, needs_oauth_server, oauth_server
from tests.rig.processes import free_port

AXE = NODE_MODULES / "axe-core" / "axe.min.js"
pytestmark = needs_program("chromium")


async def test_an_operator_finds_a_parked_payment_and_releases_it_by_keyboard(world):
    def press_on(page, name):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent.trim()") == name:
                with page.expect_navigation():
                    return page.keyboard.press("Enter")
        raise AssertionError(f"{name} cannot be reached")

    def steps(page):
        page.goto(sandbox_link(world.settings(), world.running[0].daemon.admin_url))
        expect(page.locator(".alert")).to_contain_text("$45.00")
        for _ in range(3):
            page.keyboard.press("Tab")
        with page.expect_navigation():
            page.keyboard.type("ana@example.com\n")
        for name in (HOSTILE, f"$45.00 to {HOSTILE}", "Release"):
            press_on(page, name)
        page.get_by_role("button", name="Release").dblclick()
        expect(page.get_by_role("status")).to_contain_text("Released")

    await park_one(world, HOSTILE, merchant=HOSTILE)
    await browse(steps)
    await eventually(world.charged)


@needs(AXE.exists(), "axe-core (make extras)")
async def test_every_kind_of_page_passes_axe_and_fits_a_phone(empty_world, bank):
    def steps(page):
        page.goto(sandbox_link(world.settings(), url))
        for path in paths:
            page.set_viewport_size({"width": 1280, "height": 800})
            assert page.goto(url + path).status in (200, 404)
            page.evaluate(AXE.read_text())
            assert page.evaluate("axe.run().then(found => found.violations)") == [], path
            page.set_viewport_size({"width": 360, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        page.goto(url)
        assert min(bar.bounding_box()["width"] for bar in page.locator(".chart svg").all()) > 280

    world = empty_world
    await stuck_file(world, bank, "ready")
    service, url = world.service(), world.running[0].daemon.admin_url
    (payment,), (file,) = await service.payments(), await world.operator.all("/files")
    await service.put("/v1/user", {"approval_over_cents": 1})
    batch = await service.send_file(payroll([("22", "1001", 700, "BO")]), submitted_by="Cho")
    paths = [
        "/",
        "/console/nowhere",
        "/console/users/u1",
        *(f"/console/{name}" for name in SECTIONS),
    ]
    paths += [f"/console/{kind}/{batch['batch_id']}" for kind in ("batches", "approvals")]
    paths += [f"/console/payments/{payment['id']}", f"/console/files/{file['name']}"]
    paths += ["/console/do/override", f"/console/do/file-reject?name={file['name']}"]
    await browse(steps)


@asynccontextmanager
async def live_with_an_issuer(world):
    port, bind = free_port(), f"127.0.0.1:{free_port()}"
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
        yield url


def sign_in_as(page, name):
    page.locator("[name=login]").fill(name)
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()


def sign_out(page):
    page.get_by_role("button", name="Sign out").click()
    page.get_by_role("button", name="Yes, sign me out").click()
    expect(page.locator("h1")).to_contain_text("Sign-out Success")


@needs_oauth_server
async def test_signing_in_returns_to_the_page_and_signing_out_works_from_an_older_tab(empty_world):
    def steps(page):
        page.goto(f"{url}/console/log?actor=grace")
        page.get_by_role("link", name="Sign in").click()
        sign_in_as(page, "grace")
        expect(page).to_have_url(f"{url}/console/log?actor=grace")
        second = page.context.new_page()
        second.goto(f"{url}/console/sign-in?token={world.token('mallory', 'operator')}")
        expect(second.locator("header")).to_contain_text("grace (operator)")
        sign_out(page)
        second.reload()
        second.get_by_role("link", name="Sign in").click()
        expect(second.locator("[name=login]")).to_be_visible()  # the issuer's session has ended

    world = empty_world
    async with live_with_an_issuer(world) as url:
        assert (await world.http.get(f"{url}/console/signed-in?state=a&code=b")).status_code == 401
        await browse(steps)
    actions = await world.sql("select actor, action from audit_log order by number")
    assert actions == [("operator:grace", each) for each in ("signIn", "signIn", "signOut")]


@needs_oauth_server
async def test_an_override_takes_two_operators_who_have_signed_in_at_the_issuer(empty_world):
    def visit(page, name):
        page.goto(f"{url}/console/sign-in?back=/console/rails")
        sign_in_as(page, name)
        expect(page.locator("h1")).to_have_text("Rails")

    def steps(page):
        visit(page, "grace")
        page.get_by_role("link", name="Ask for an override").click()
        for label, choice in (("Action", "Rerun"), ("Rail", "Card"), ("Step", "Roll")):
            page.get_by_label(re.compile(f"^{label}")).select_option(label=choice)
        page.get_by_label("Business date").fill(str(day))
        page.get_by_label("Reason").fill("a drill")
        page.get_by_role("button", name="Ask for an override").click()
        for next_name in ("sam", "hal"):
            expect(page.locator("td", has_text="a drill")).to_be_visible()
            expect(page.get_by_role("link", name="Approve", exact=True)).to_have_count(0)
            sign_out(page)
            visit(page, next_name)
        page.get_by_role("link", name="Approve", exact=True).click()
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_role("status")).to_contain_text("The override is approved")

    world = empty_world
    async with live_with_an_issuer(world) as url:
        opened = (
            "select max(business_date) from rail_days where rail = 'card' and opened_at is not null"
        )
        await eventually(lambda: world.sql(f"{opened} having count(*) > 0"))
        ((day,),) = await world.sql(opened)
        await browse(steps)
    assert await world.sql("select requested_by, approved_by from overrides") == [
        ("operator:grace", "operator:hal")
    ]
