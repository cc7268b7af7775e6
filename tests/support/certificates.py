"""Throw-away certificates for tests on loopback."""

from pathlib import Path
from typing import NamedTuple

from support.programs import check

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]


class Identity(NamedTuple):
    cert: Path
    key: Path


class Authority:
    def __init__(self, directory: Path, name: str = "ca") -> None:
        self._prefix = directory / name
        self.cert, self._key = self._make(name)

    def _make(self, name: str, *flags: object) -> Identity:
        made = Identity(Path(f"{self._prefix}-{name}.crt"), Path(f"{self._prefix}-{name}.key"))
        files = ["-out", made.cert, "-keyout", made.key]
        check("openssl", "req", "-x509", *NEW_KEY, "-subj", f"/CN={name}", *files, *flags)
        return made

    def issue(self, name: str, hosts: str = "DNS:localhost,IP:127.0.0.1") -> Identity:
        """A certificate that serves a client or a server."""
        extensions = ["-addext", f"subjectAltName={hosts}", "-addext", "basicConstraints=CA:FALSE"]
        return self._make(name, "-CA", self.cert, "-CAkey", self._key, *extensions)
