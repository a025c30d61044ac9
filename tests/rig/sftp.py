"""A real SFTP server on loopback, which can stop in the middle of an upload."""

import asyncio
import threading
from contextlib import contextmanager

import asyncssh


class SftpServer:
    def __init__(self, root):
        self.root = root
        self.key = asyncssh.generate_private_key("ssh-ed25519")
        self.port = None
        self.stop_at = None  # "open", "write", "rename" or "renamed"
        self.stopped, self.go_on = threading.Event(), threading.Event()

    @property
    def settings(self):
        return {
            "host": "127.0.0.1",
            "port": self.port,
            "host_key": self.key.export_public_key().decode(),
            "username": "duly",
            "password": "a password",
        }

    async def reach(self, point):
        if point == self.stop_at:
            self.stop_at = None
            self.stopped.set()
            await asyncio.to_thread(self.go_on.wait)
            raise asyncssh.SFTPFailure("the client has gone")


@contextmanager
def sftp_server(root):
    server, loop = SftpServer(root), asyncio.new_event_loop()

    class Door(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return (username, password) == ("duly", "a password")

    class Files(asyncssh.SFTPServer):
        def __init__(self, channel):
            super().__init__(channel, chroot=bytes(root))

        async def open(self, path, flags, attributes):
            if flags & asyncssh.FXF_WRITE:
                await server.reach("open")
            return super().open(path, flags, attributes)

        async def write(self, file, offset, data):
            super().write(file, offset, data[:100])
            await server.reach("write")
            return super().write(file, offset, data)

        async def rename(self, old, new):
            await server.reach("rename")
            super().rename(old, new)
            await server.reach("renamed")

    async def listen():
        options = {"server_host_keys": [server.key], "server_factory": Door, "sftp_factory": Files}
        return await asyncssh.listen("127.0.0.1", 0, **options)

    async def close():
        listener.close()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()

    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    listener = asyncio.run_coroutine_threadsafe(listen(), loop).result()
    server.port = listener.get_port()
    try:
        yield server
    finally:
        server.go_on.set()
        asyncio.run_coroutine_threadsafe(close(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
