"""The admin API's routes, as one application."""

from fastapi import APIRouter, FastAPI

from daemon.api.admin import dead_letters, files, health, rails, reports, sandbox, status
from daemon.api.admin.money import approvals, breaks, money_back, payments
from daemon.api.middleware import build_app
from daemon.api.services import Services


def admin_app(services: Services, *console: APIRouter) -> FastAPI:
    """Build the admin API, with the console's pages beside it."""
    modules = (
        health,
        status,
        breaks,
        files,
        payments,
        money_back,
        approvals,
        dead_letters,
        rails,
        reports,
    )
    routers = [module.router for module in modules]
    routers += [sandbox.router] if services.settings.is_sandbox else []
    return build_app("Duly admin", services, *routers, *console)
