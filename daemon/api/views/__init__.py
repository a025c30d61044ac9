"""Each kind of object as the API, the feed and the webhooks show it."""
