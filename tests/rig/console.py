"""Someone who uses the console, without a browser."""

import html
import re
from contextlib import asynccontextmanager

import httpx

HOSTILE = '"><script>alert(1)</script><img src=x onerror=alert(2)>{{7*7}}'


async def park_one(world, user_id="u1", **fields):
    service = world.service(user_id)
    payment = await service.pay(value_date="2027-01-05", **fields)
    await service.put("/v1/user", {"status": "frozen", "email": "ana@example.com"})
    await world.advance("2027-01-05")
    await service.put("/v1/user", {"status": "active"})
    return payment


def text_of(response):
    """What a page's main part says, with its spaces closed up."""
    main = response.text.partition("<main")[2].partition(">")[2]
    main = re.sub("</?(bdi|code)>", "", main)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", main)).split())


def links_of(response, label):
    found = re.findall(
        r'<a [^>]*?href="([^"]+)"[^>]*>(.*?)</a>', response.text.partition("<main")[2]
    )
    return [
        html.unescape(to)
        for to, words in found
        if html.unescape(re.sub("<.*?>", "", words)) == label
    ]


def form_of(response):
    """The address and the hidden fields of the form in a page's main part."""
    main = response.text.partition("<main")[2]
    hidden = re.findall(r'type="hidden" name="(.+?)" value="(.*?)"', main)
    address = re.search('method="post" action="(.+?)"', main)[1]
    return html.unescape(address), {name: html.unescape(value) for name, value in hidden}


class Visitor(httpx.AsyncClient):
    async def sign_in(self, *scopes, name="ana"):
        await self.get("/console/sign-in", params={"token": self.world.token(name, *scopes)})
        return re.search('name="secret" value="(.+?)"', (await self.get("/console/do/cancel")).text)

    async def read(self, path, **params):
        response = await self.get(path, params=params or None)
        assert response.status_code == 200, text_of(response)
        return text_of(response)

    async def follow(self, page, label):
        page = await self.get(page) if isinstance(page, str) else page
        return await self.get(links_of(page, label)[0])

    async def send_form(self, page, **typed):
        address, hidden = form_of(page)
        return await self.post(address, data=hidden | typed, follow_redirects=True)

    async def do(self, page, label, **typed):
        return await self.send_form(await self.follow(page, label), **typed)


@asynccontextmanager
async def visiting(world, *scopes, name="ana"):
    url = world.running[0].daemon.admin_url
    async with Visitor(base_url=url, trust_env=False, timeout=60) as visitor:
        visitor.world = world
        if scopes:
            await visitor.sign_in(*scopes, name=name)
        yield visitor
