import asyncpg
from pgqueuer import AsyncpgDriver, Queries, QueueManager

from tests.bench.peers.steps import main


async def enqueue(url, ids):
    queries = Queries(AsyncpgDriver(await asyncpg.connect(url)))
    await queries.install()
    await queries.enqueue(["pay"] * len(ids), [id.encode() for id in ids], [0] * len(ids))


async def work(url, steps, at_once):
    manager = QueueManager(Queries(AsyncpgDriver(await asyncpg.connect(url))))

    @manager.entrypoint("pay")
    async def pay(job):
        await steps.pay(job.payload.decode())

    await manager.run(batch_size=min(at_once // 2, 128), max_concurrent_tasks=at_once)


if __name__ == "__main__":
    main(enqueue, work)
