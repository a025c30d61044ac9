"""The operator's backend, which keeps each payment's state from the feed."""


async def read_the_feed(site, diary):
    """Read to the end. If the cursor is refused, catch up as the refusal says."""
    seen, has_more, refusals = diary.feed, True, diary.feed.refusals
    while has_more:
        response = await site.ask("GET", "/v1/feed", cursor=seen.cursor, type="payment.*")
        if response.status_code == 410:
            assert seen.refusals < refusals + 3, f"The feed refuses its own cursor: {response.text}"
            await _catch_up(site, seen)
            continue
        page = response.raise_for_status().json()
        seen.cursor, has_more = page["next_cursor"], page["has_more"]
        for item in page["data"]:
            seen.items.append((item["id"], item["data"]["id"], item["type"].partition(".")[2]))
            seen.states[item["data"]["id"]] = item["data"].get("state")


async def _catch_up(site, seen):
    seen.cursor = (await site.ask("GET", "/v1/feed", cursor="now")).json()["next_cursor"]
    seen.refusals, seen.items, seen.states, cursor = seen.refusals + 1, [], {}, {}
    while cursor is not None:
        page = (await site.ask("GET", "/v1/payments", **cursor)).json()
        seen.states |= {payment["id"]: payment["state"] for payment in page["data"]}
        cursor = page["next_cursor"] and {"cursor": page["next_cursor"]}
