"""The admin API's open routes, for supervisors and Prometheus."""

from fastapi import APIRouter, HTTPException, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from daemon.api.middleware import Ack, TheServices, reply
from daemon.api.problems import as_problem
from daemon.gauges import read_gauges
from storage.errors import Unavailable, WrongDatabase
from storage.postgres import migrator
from storage.tables.installation import installation

router = APIRouter(tags=["health"])


@router.get("/healthz", operation_id="liveness", response_model=Ack)
async def liveness() -> Response:
    """Show that the process answers. It ignores the database, which a restart would not fix."""
    return reply(Ack())


@router.get("/readyz", operation_id="readiness", response_model=Ack)
async def readiness(services: TheServices) -> Response:
    """The database answers, and has a schema that this process can work with."""
    try:
        async with services.store.database.connection() as conn:
            await migrator.check(conn)
            await installation.status(conn)
    except Unavailable as error:
        return as_problem(error)
    except WrongDatabase as error:
        return as_problem(HTTPException(503, str(error)))
    return reply(Ack())


@router.get("/metrics", operation_id="metrics", response_class=Response)
async def metrics(services: TheServices) -> Response:
    async with services.scraping:  # it needs no token, and so may have one connection at most
        gauges = await read_gauges(services.store.database, services.engine)
    text = services.metrics.render(gauges)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
