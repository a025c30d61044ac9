import logging

from procrastinate import App, PsycopgConnector

from tests.bench.peers.steps import main


def app_for(url, steps=None):
    app = App(connector=PsycopgConnector(conninfo=url, min_size=8, max_size=8))

    @app.task(name="pay")
    async def pay(id):
        await steps.pay(id)

    return app, pay


async def enqueue(url, ids):
    app, pay = app_for(url)
    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        await pay.batch_defer_async(*({"id": id} for id in ids))


async def work(url, steps, at_once):
    app, _ = app_for(url, steps)
    async with app.open_async():
        await app.run_worker_async(concurrency=at_once, delete_jobs="successful")


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # that this is the main module
    main(enqueue, work)
