"""A real mail server and a webhook on loopback, which keep what they are sent."""

import email
import email.policy
import json
from contextlib import contextmanager

from aiosmtpd.controller import Controller

from tests.support.servers import free_port
from tests.support.web import publisher


class MailServer:
    def __init__(self):
        self.port, self.mails, self.unknown, self._controller = free_port(), [], set(), None

    def address(self, to="duty@example.org"):
        return f"mailto://127.0.0.1:{self.port}?from=layers@example.org&to={to}"

    def start(self):
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port)
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
            self._controller = None

    def take(self):
        """The subject and the text of each mail since the last call."""
        mails, self.mails = self.mails, []
        return [(mail["Subject"], mail.get_content().replace("\r\n", "\n")) for mail in mails]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.unknown:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@contextmanager
def mail_server():
    server = MailServer()
    server.start()
    try:
        yield server
    finally:
        server.stop()


class Webhook:
    TOKEN = "hook-7f3a9c1e5b"

    def __init__(self, server):
        self.server, self.posts, self.status = server, [], 200
        self.address = f"json://127.0.0.1:{server.server_port}/{self.TOKEN}"
        server.replies[f"/{self.TOKEN}"] = self.receive

    def receive(self, request):
        post = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        if self.status == 200:
            self.posts.append(post)
        request.reply(self.status, headers={"Location": "/elsewhere"})

    def take(self):
        """The title and the text of each message since the last call."""
        posts, self.posts = self.posts, []
        return [(post["title"], post["message"]) for post in posts]


@contextmanager
def webhook():
    with publisher() as server:
        yield Webhook(server)
