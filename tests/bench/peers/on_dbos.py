"""The payment's own commits make it safe, so it is one workflow with no recorded steps."""

import asyncio
import os

from dbos import DBOS

from tests.bench.peers.steps import main

_opened = []


@DBOS.workflow(name="pay")
async def pay(id):
    await _opened[0].pay(id)


async def launch(url, queues):
    same = {"name": "payments", "application_version": "1", "log_level": "ERROR"}
    DBOS(config=same | {"system_database_url": url, "executor_id": str(os.getpid())})
    DBOS.listen_queues(queues)
    DBOS.launch()


async def enqueue(url, ids):
    await launch(url, ["none"])
    queue = await DBOS.register_queue_async("payments")
    for id in ids:
        await queue.enqueue_async(pay, id)
    DBOS.destroy()


async def work(url, steps, at_once):
    _opened.append(steps)
    await launch(url, ["payments"])
    await DBOS.register_queue_async(
        "payments",
        worker_concurrency=at_once,
        polling_interval_sec=0.05,
        on_conflict="always_update",
    )
    await asyncio.Event().wait()


if __name__ == "__main__":
    main(enqueue, work)
