"""A site in live mode on loopback, set up from the examples in the manual.

Only its clock is not what an operator would have. No setting opens ACH on a weekend, and live mode
cannot move its clock, so a test that needs a file cannot use the real time. Duly takes its business
time from one function in the database. `Clock` replaces that function, as the superuser of this
test's own server, with one that runs ahead. Leases, tokens and certificates keep the real time.
"""

import re
import shutil
import ssl
from base64 import b64encode
from contextlib import ExitStack, asynccontextmanager
from datetime import UTC, datetime, time, timedelta
from functools import partial
from secrets import token_bytes
from zoneinfo import ZoneInfo

import httpx
import trio
import trustme

from storage.postgres import cluster_process
from tests.actors.test_sanctions import write_list
from tests.chaos.servers import Server, url_at
from tests.rig.clients import Client, Payer, eventually
from tests.rig.extras import ROOT
from tests.rig.nacha import Bank
from tests.rig.oauth import CLIENT, oauth_server, service_token, token_of
from tests.rig.postgres import TestDatabase
from tests.rig.processes import free_port
from tests.rig.receivers import MailServer
from tests.rig.sftp import sftp_server
from timers.calendars import federal_reserve
from timers.rails import RAIL_ZONE

# The superuser is the test's. Any other role needs TLS and its password.
_WHO_MAY_CONNECT = "host all duly 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n"


def example(page, language):
    """The first block in that language on a page of the manual."""
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def filled_in(text, values):
    for placeholder, value in values.items():
        assert placeholder in text, placeholder
        text = text.replace(placeholder, str(value))
    return text


class Clock:
    """The database's clock, on the first business day after today. Times are New York's."""

    def __init__(self, database):
        self._database = database
        self._ahead = timedelta()
        self.day = federal_reserve().shift(datetime.now(ZoneInfo(RAIL_ZONE)).date(), 1)

    def now(self):
        return datetime.now(UTC) + self._ahead

    def go_to(self, hour):
        then = datetime.combine(self.day, time.fromisoformat(hour), ZoneInfo(RAIL_ZONE))
        self._go_forward(then - self.now())

    async def run_until(self, condition):
        """Wait with the clock running fast, since Duly does some things only once a minute."""

        async def is_met():
            nonlocal looked_at
            result = condition()
            if not (result := await result if hasattr(result, "__await__") else result):
                waited, looked_at = trio.current_time() - looked_at, trio.current_time()
                self._go_forward(timedelta(seconds=20 * waited))
            return result

        looked_at = trio.current_time()
        return await eventually(is_met)

    def _go_forward(self, span):
        assert span >= timedelta()
        self._ahead += span
        self._database.query(
            "create or replace function business_now() returns timestamptz language sql as "
            f"$$ select clock_timestamp() + interval '{self._ahead.total_seconds()} seconds' $$"
        )


class LiveSite:
    """Duly's commands, and the servers around them."""

    def __init__(self, duly, http, database, bank, mail):
        self.duly, self.database, self.bank, self.mail = duly, database, bank, mail
        self.clock = Clock(database)
        self.issuer = f"http://127.0.0.1:{free_port()}"
        self.api, self.admin = (f"https://127.0.0.1:{free_port()}" for _ in range(2))
        self.redirect_uri = f"{self.admin}/console/signed-in"
        self._http = http

    async def run(self, *args, **options):
        """Run a command in a thread, so that the test's own servers go on answering."""
        return await trio.to_thread.run_sync(partial(self.duly.run, *args, **options))

    def token(self, person):
        return token_of(person, self.issuer, self.redirect_uri)

    def user(self, person):
        return Payer(self._http, lambda: self.api, self.token(person))

    def service(self, user_id):
        return Payer(self._http, lambda: self.api, service_token(self.issuer), user_id)

    def staff(self, person):
        return Client(self._http, lambda: self.admin, self.token(person))


@asynccontextmanager
async def live_site(duly):
    """The database is empty, and no daemon is running."""
    authority, trusted = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusted)
    authority.cert_pem.write_to_path(duly.folder / "ca.crt")
    with ExitStack() as stack:
        server = Server(duly.folder / "server")
        stack.callback(server.kill)
        await _start_with_tls(server, authority)
        statements = filled_in(example("going-live.md", "sql"), {"PASSWORD": "secret"})
        (database := TestDatabase(url_at(server.port), "duly_live")).admin(*statements.splitlines())
        (mail := MailServer(duly.folder)).start()
        stack.callback(mail.stop)
        bank = Bank(duly.folder)
        sftp = stack.enter_context(sftp_server(bank.root))
        async with httpx.AsyncClient(verify=trusted, trust_env=False, timeout=30) as http:
            site = LiveSite(duly, http, database, bank, mail)
            stack.enter_context(oauth_server(httpx.URL(site.issuer).port, site.redirect_uri))
            stack.callback(duly.end_all)
            _configure(site, authority, sftp)
            _give_credentials(site, server, sftp)
            yield site


async def _start_with_tls(server, authority):
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(pem := server.folder / "server.pem")
    pem.chmod(0o600)
    if account := cluster_process.server_account():
        shutil.chown(pem, account.pw_uid)
    settings = "ssl = on\nssl_cert_file = 'server.pem'\nssl_key_file = 'server.pem'\n"
    (server.folder / "postgresql.auto.conf").write_text(settings)
    (server.folder / "pg_hba.conf").write_text(_WHO_MAY_CONNECT)
    await server.start()


def _configure(site, authority, sftp):
    """Put the site's own values in etc/duly.toml, with the manual's settings for Nacha files."""
    folder, mail = site.duly.folder, site.mail.settings
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    certificate.private_key_pem.write_to_path(folder / "tls.key")
    write_list(folder / "ofac")
    values = {
        "0.0.0.0:8080": site.api.removeprefix("https://"),
        "127.0.0.1:9090": site.admin.removeprefix("https://"),
        "https://login.example.com": site.issuer,
        "https://duly-admin.example.com": site.admin,
        "payments-backend": CLIENT[0],
        "duly-console": CLIENT[0],
        '"smtp.example.com"': f'"127.0.0.1"\nport = {mail["port"]}\nca_file = "{mail["ca_file"]}"',
        '"sftp.example.com"': f'"127.0.0.1"\nport = {sftp.port}',
        "ssh-ed25519 AAAAC3Nza…": sftp.settings["host_key"].strip(),
        'username = "example"': f'username = "{sftp.settings["username"]}"',
        'key_file = "/etc/duly/sftp_key"': "",
        'acknowledgement = "operator"': 'acknowledgement = "file"',
        "/etc/duly": folder,
        "/var/lib/duly": folder,
    }
    text = f"{(ROOT / 'etc' / 'duly.toml').read_text()}\n{example('nacha.md', 'toml')}"
    (config := folder / "duly.toml").write_text(filled_in(text, values))
    site.duly.env = {name: value for name, value in site.duly.env.items() if "DULY_" not in name}
    site.duly.env |= {"DULY_CONFIG": str(config), "SSL_CERT_FILE": str(folder / "ca.crt")}


def _give_credentials(site, server, sftp):
    """Put each secret in a file of its own, as systemd and Kubernetes do."""
    folder = site.duly.folder
    ours = {"db.example.com:5432": f"127.0.0.1:{server.port}", "/etc/duly": folder}
    secrets = {
        "DATABASE_URL": filled_in(example("going-live.md", "text"), {"PASSWORD": "secret"} | ours),
        "ENCRYPTION_KEYS": b64encode(token_bytes(32)).decode(),
        "MAIL__USERNAME": site.mail.settings["username"],
        "MAIL__PASSWORD": site.mail.settings["password"],
        "NACHA__SFTP__PASSWORD": sftp.settings["password"],
    }
    (credentials := folder / "credentials").mkdir(mode=0o700)
    for name, value in secrets.items():
        (credentials / name).write_text(value)
    site.duly.env["CREDENTIALS_DIRECTORY"] = str(credentials)
