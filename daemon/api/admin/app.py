"""The admin API's routes, as one application."""

from fastapi import APIRouter, FastAPI

from daemon.api.admin import (
    day,
    dead_letters,
    files,
    health,
    rails,
    reports,
    sandbox,
    status,
    users,
)
from daemon.api.admin.money import approvals, batches, breaks, money_back, payments
from daemon.api.middleware import build_app
from daemon.api.services import Services


def admin_app(services: Services, *console: APIRouter) -> FastAPI:
    """Build the admin API, with the console's pages beside it."""
    modules = (
        health,
        status,
        breaks,
        files,
        users,
        payments,
        batches,
        day,
        money_back,
        approvals,
        dead_letters,
        rails,
        reports,
    )
    routers = [module.router for module in modules]
    routers += [sandbox.router] if services.settings.is_sandbox else []
    return build_app("Duly admin", services, *routers, *console)
