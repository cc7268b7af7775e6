"""Real Valkey and nginx servers on loopback, as shared caches, and a relay to put before them."""

import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from support.certificates import Identity
from support.programs import TOOLS, check, free_port, wait_until


class Store:
    """A server that can be stopped and started again on its port. Use it in a `with`."""

    def __init__(self, command: list[object], port: int) -> None:
        self._command = [str(word) for word in command]
        self.port = port
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        wait_until(self._accepts, f"{self._command[0]} to listen")

    def _accepts(self) -> bool:
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Valkey(Store):
    """Keeps nothing across a restart. With `tls`, the port speaks only TLS."""

    def __init__(self, *flags: object, tls: Identity | None = None) -> None:
        port = free_port()
        listen: list[object] = ["--port", port]
        if tls:
            listen = ["--port", 0, "--tls-port", port, "--tls-auth-clients", "no"]
            listen += ["--tls-cert-file", tls.cert, "--tls-key-file", tls.key]
        server = [TOOLS / "valkey-server", "--bind", "127.0.0.1", "--save", ""]
        super().__init__([*server, *listen, *flags], port)
        self.url = f"{'rediss' if tls else 'redis'}://127.0.0.1:{port}"

    def cli(self, *words: object) -> str:
        return check(TOOLS / "valkey-cli", "-p", self.port, *words).decode().strip()


class Nginx(Store):
    """An HTTP cache set up as Bazel's manual describes, with its files under `root`."""

    def __init__(
        self, directory: Path, tls: Identity | None = None, login: str = "", missing: int = 404
    ) -> None:
        port = free_port()
        self.root = directory / "cache"
        settings = [f"listen 127.0.0.1:{port} {'ssl' if tls else ''}", f"root {directory}"]
        settings += ["dav_methods PUT", "create_full_put_path on", "client_max_body_size 1G"]
        settings += ["access_log off"]
        if tls:
            settings += [f"ssl_certificate {tls.cert}", f"ssl_certificate_key {tls.key}"]
        if missing != 404:
            named = f"location @missing {{ return {missing}; }}"
            settings += [f"{named} error_page 404 = @missing"]
        if login:
            (directory / "users").write_text(login.replace(":", ":{PLAIN}", 1) + "\n")
            settings += ["auth_basic cache", f"auth_basic_user_file {directory}/users"]
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        common = "".join(f"{kind}_temp_path {directory}/temporary;" for kind in kinds)
        config = directory / "nginx.conf"
        config.write_text(
            f"daemon off; master_process off; pid {directory}/pid;"
            f"events {{}} http {{ {common} server {{ {'; '.join(settings)}; }} }}"
        )
        super().__init__(["/usr/sbin/nginx", "-e", directory / "nginx.log", "-c", config], port)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{port}/cache"


class Relay:
    """Passes each new connection on to `target`, after `delay` seconds. Use it in a `with`."""

    def __init__(self, target: int, delay: float = 0) -> None:
        self.target = target
        self._delay = delay
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        time.sleep(self._delay)
        with (
            suppress(OSError),
            client,
            socket.create_connection(("127.0.0.1", self.target)) as server,
        ):
            back = threading.Thread(target=self._copy, args=[server, client], daemon=True)
            back.start()
            self._copy(client, server)
            back.join()

    @staticmethod
    def _copy(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
