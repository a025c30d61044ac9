"""The user API's routes, as one application."""

from fastapi import FastAPI

from daemon.api.feed import route as feed
from daemon.api.middleware import build_app
from daemon.api.reference import document, page
from daemon.api.services import Services
from daemon.api.user import (
    batches,
    documents,
    events,
    history,
    methods,
    money_back,
    notifications,
    payments,
    profile,
    rails,
    schedules,
)


def user_app(services: Services) -> FastAPI:
    modules = (
        profile,
        methods,
        schedules,
        payments,
        batches,
        money_back,
        documents,
        events,
        notifications,
        feed,
        history,
        rails,
    )
    routers = (*(each.router for each in modules), rails.webhook_router, page.router)
    return build_app("Duly", services, *routers, complete_document=document.complete)
