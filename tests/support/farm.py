"""Replicas behind the shipped HAProxy configuration, all on loopback."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc

from support.api import Client
from support.certificates import Authority, Identity
from support.daemons import KILND, Served, http_get
from support.programs import BIN, ROOT, free_port, wait_until
from support.stores import Valkey

HAPROXY = ROOT / "deploy/haproxy"
TOKEN = "a-token-for-the-farm"


class Farm:
    """Replicas and a shared cache, with TLS on every hop. `stack` stops the processes."""

    def __init__(self, stack: ExitStack, directory: Path, replicas: int = 3) -> None:
        self._stack = stack
        self.dir = directory
        self.authority = Authority(directory)
        self.identity = self.authority.issue("kilnd", "DNS:kilnd,IP:127.0.0.1")
        (directory / "tokens").write_text(TOKEN)
        self.valkey = stack.enter_context(Valkey("--requirepass", "secret", tls=self.identity))
        self.ports: dict[Served, int] = {}
        self.replicas = [self.start_replica(self.identity) for _ in range(replicas)]

    def start_replica(self, identity: Identity) -> Served:
        port = free_port()
        replica = Served(
            KILND,
            *("--listen", f"127.0.0.1:{port}", "--jobs", 1, "--log-format", "json"),
            *("--tls-cert", identity.cert, "--tls-key", identity.key),
            *("--token-file", self.dir / "tokens", "--behind-proxy"),
            *("--shared-cache", self.valkey.url.replace("//", "//:secret@")),
            *("--shared-cache-ca", self.authority.cert, "--shared-cache-timeout", 10),
        )
        self.ports[replica] = port
        return self._stack.enter_context(replica)

    @contextmanager
    def proxy(self, **env: object) -> Iterator["Proxy"]:
        proxy = Proxy(self)
        lines = [
            f"server r{i} 127.0.0.1:{self.ports[replica]} port {replica.http_port}\n"
            for i, replica in enumerate(self.replicas)
        ]
        # A hidden file, which start.sh does not watch, so that starting a second proxy does not
        # reload the first.
        listing = self.dir / f".replicas-{proxy.status_port}.cfg"
        listing.write_text("".join(["backend replicas\n", *lines]))
        settings = {
            "PATH": os.environ["PATH"] + ":/usr/sbin",
            "KILN_PROXY_LISTEN": proxy.address,
            "KILN_PROXY_STATUS_LISTEN": f"127.0.0.1:{proxy.status_port}",
            "KILN_PROXY_CERT": self.identity.cert,
            "KILN_PROXY_WATCH_SECONDS": 0.2,
            "KILN_REPLICA_CA": self.authority.cert,
        } | env
        files = ["-f", HAPROXY / "haproxy.cfg", "-f", listing]
        with subprocess.Popen(
            [HAPROXY / "start.sh", self.dir, *files], env={k: str(v) for k, v in settings.items()}
        ) as process:
            proxy.process = process
            try:
                wait_until(lambda: process.poll() is not None or proxy.is_ready(), "HAProxy")
                assert process.returncode is None
                yield proxy
            finally:
                process.send_signal(signal.SIGINT)


class Proxy:
    process: subprocess.Popen[bytes]

    def __init__(self, farm: Farm) -> None:
        self._farm = farm
        self.address = f"127.0.0.1:{free_port()}"
        self.status_port = free_port()

    def is_ready(self) -> bool:
        try:
            return http_get(self.status_port, "/readyz")[0] == 200
        except OSError:
            return False

    def wait_for_replicas(self, count: int) -> None:
        line = f'haproxy_backend_active_servers{{proxy="replicas"}} {count}\n'
        wait_until(lambda: line in http_get(self.status_port, "/metrics")[1], line)

    def command(self, subcommand: str, *args: object) -> list[str]:
        access = ["--tls-ca", self._farm.authority.cert, "--token-file", self._farm.dir / "tokens"]
        words = [BIN / "kiln", subcommand, "--server", self.address, *access, *args]
        return [str(word) for word in words]

    def client(self, token: str = TOKEN, key: str = "") -> Client:
        """A client that never retries."""
        trust = grpc.ssl_channel_credentials(self._farm.authority.cert.read_bytes())
        client = Client(self.address, trust, token)
        client.metadata += [("kiln-routing-key", key)] if key else []
        return client
