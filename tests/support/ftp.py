"""A publisher's FTP server."""

import threading
from contextlib import contextmanager

from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer


class Origin(str):
    commands: list
    """Every line that the server got, such as "RETR stations.zip"."""


@contextmanager
def ftp_server(folder, user=None, password=None):
    """Serves `folder` for reading: to `user` alone, or without one to anybody."""
    commands = []

    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()
        auth_failed_timeout = 0.001

        def pre_process_command(self, line, cmd, arg):
            commands.append(line)
            super().pre_process_command(line, cmd, arg)

    if user:
        Handler.authorizer.add_user(user, password or "", str(folder))
    else:
        Handler.authorizer.add_anonymous(str(folder))
    # A loop of its own, since the default one is shared by every server in the process.
    server = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop())
    closing = threading.Event()

    def serve():
        while not closing.is_set():
            server.ioloop.loop(timeout=0.01, blocking=False)
        server.close_all()

    origin = Origin(f"ftp://127.0.0.1:{server.address[1]}")
    origin.commands = commands
    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield origin
    finally:
        closing.set()
        thread.join()
