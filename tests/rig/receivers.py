"""A real mail server and a real webhook receiver, on loopback."""

import ssl
from base64 import b64encode
from contextlib import asynccontextmanager
from email import message_from_bytes, policy
from io import BytesIO

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from pypdf import PdfReader
from standardwebhooks import Webhook
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from daemon.web import open_port, serving
from tests.rig.processes import free_port

SECRET = "whsec_" + b64encode(b"a webhook secret for the tests..").decode()


def text_of(pdf):
    return "\n".join(page.extract_text() for page in PdfReader(BytesIO(pdf)).pages)


class MailServer:
    """It wants TLS and a password, and refuses any address that begins `nobody`."""

    def __init__(self, folder, security="starttls"):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        self._context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(self._context)
        self.settings = {
            "host": "127.0.0.1",
            "port": free_port(),
            "security": security,
            "ca_file": folder / "ca.pem",
            "username": "duly",
            "password": "a password",
            "sender": "payments@example.com",
        }
        self.received = []
        self.recipients = []
        self._controller = None

    def start(self, offers_tls=True):
        secured = {"tls_context": self._context, "require_starttls": True} if offers_tls else {}
        if self.settings["security"] == "tls":
            secured = {"ssl_context": self._context, "auth_require_tls": False}
        self._controller = Controller(
            self, "127.0.0.1", self.settings["port"], authenticator=self._signs_in, **secured
        )
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
        self._controller = None

    def _signs_in(self, server, session, envelope, mechanism, given):
        return AuthResult(success=(given.login, given.password) == (b"duly", b"a password"))

    async def handle_RCPT(self, server, session, envelope, address, options):
        if not session.authenticated:
            return "530 Sign in first"
        if address.startswith("nobody"):
            return f"550 There is no {address}"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.recipients += envelope.rcpt_tos
        self.received.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


class Receiver:
    def __init__(self):
        self.status = 204
        self.calls = []  # each one's id and verified body
        self.ports = set()  # that it has been called from
        self.settings = None
        self.answers = None  # an event that each answer waits for

    async def take(self, request):
        event = Webhook(SECRET).verify(await request.body(), dict(request.headers))
        self.calls.append((request.headers["webhook-id"], event))
        self.ports.add(request.client.port)
        if self.answers is not None:
            await self.answers.wait()
        return Response(status_code=self.status, headers={"Location": "/"})


@asynccontextmanager
async def open_receiver():
    receiver = Receiver()
    with open_port("127.0.0.1:0", "the test's receiver") as port:
        receiver.settings = {"push": {"url": port.url, "secret": SECRET}}
        async with serving(Starlette(routes=[Route("/", receiver.take, methods=["POST"])]), port):
            yield receiver
