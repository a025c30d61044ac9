"""Every table, record and action, by the name that it has in the console and in `duly ops`."""

from daemon.ops.actions import day as day_actions
from daemon.ops.actions import money as money_actions
from daemon.ops.actions import site as site_actions
from daemon.ops.views import day, payments, people, site

LISTINGS = people.LISTINGS | payments.LISTINGS | day.LISTINGS | site.LISTINGS
RECORDS = people.RECORDS | payments.RECORDS | day.RECORDS | site.RECORDS
ACTIONS = {
    action.name: action
    for action in (*money_actions.ACTIONS, *day_actions.ACTIONS, *site_actions.ACTIONS)
}
