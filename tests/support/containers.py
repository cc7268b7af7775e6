"""Runs containers without an engine: bubblewrap, on a network of namespaces with its own DNS.

Nothing here listens on, or can reach, the machine's network. It needs root.
"""

import ctypes
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from support.programs import TOOLS, check, wait_until

SUBNET = "192.0.2"
# A network's DNS resolves this name to 127.0.0.1.
LOOPBACK_NAME = "loopback.kiln.test"


@dataclass
class Image:
    """An image with no `root` runs this machine's programs, in place of a public image."""

    root: Path | None = None
    user: str = "0:0"
    entrypoint: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    volumes: list[str] = field(default_factory=list)


@dataclass
class Container:
    """Always with a read-only root and no capabilities. Empty fields come from the image."""

    image: Image
    user: str = ""
    entrypoint: list[str] = field(default_factory=list)
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    # Source, target, and whether it is read-only.
    mounts: list[tuple[Path, str, bool]] = field(default_factory=list)
    directory: str = "/"


def kill_group(process: subprocess.Popen[bytes]) -> None:
    """Killing bubblewrap alone would leave its container running, as another user."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)


def join_network(namespace: int) -> None:
    assert ctypes.CDLL(None).setns(namespace, 0) == 0


class Host:
    """A network namespace, as a pod or a Compose service has."""

    def __init__(self, network: "Network") -> None:
        self._network = network
        holder = network.spawn(["unshare", "--net", "sh", "-c", "echo; exec sleep infinity"], True)
        holder.stdout.readline()
        self.pid = holder.pid
        self.enter = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]
        self.ip("link set lo up")

    def ip(self, *commands: str) -> None:
        check(*self.enter, "ip", "-batch", "-", input="\n".join(commands).encode())

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Moves this thread, and so the sockets and processes that it makes, onto the host."""
        with open("/proc/self/ns/net") as home, open(f"/proc/{self.pid}/ns/net") as host:
            join_network(host.fileno())
            try:
                yield
            finally:
                join_network(home.fileno())

    def command(self, container: Container) -> list[str]:
        image, network = container.image, self._network
        words: list[object] = [*self.enter, "bwrap", "--unshare-pid"]
        words += ["--as-pid-1", "--clearenv"]
        if image.root:
            words += ["--bind", image.root, "/"]
        else:
            words += ["--ro-bind", "/usr", "/usr", "--ro-bind", TOOLS.parent, "/tools"]
            for name in ("bin", "lib", "lib64"):
                words += ["--symlink", f"usr/{name}", f"/{name}"]
        words += ["--proc", "/proc", "--dev", "/dev"]
        user, _, group = (container.user or image.user).partition(":")
        mounts = {target: (network.volume(), False) for target in image.volumes}
        mounts["/etc/resolv.conf"] = (network.dir / "resolv.conf", True)
        mounts |= {target: (source, fixed) for source, target, fixed in container.mounts}
        for target, (source, fixed) in mounts.items():
            words += ["--dir", Path(target).parent]
            words += ["--ro-bind" if fixed else "--bind", source, target]
        env = {"PATH": "/usr/sbin:/usr/bin:/tools/bin"} | image.env | container.env
        for name, value in env.items():
            words += ["--setenv", name, value]
        words += ["--remount-ro", "/", "--chdir", container.directory]
        words += ["setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups"]
        words += ["--no-new-privs", "--bounding-set=-all", "--inh-caps=-all"]
        words += [*(container.entrypoint or image.entrypoint), *container.args]
        return [str(word) for word in words]

    def start(self, container: Container) -> subprocess.Popen[bytes]:
        return self._network.spawn(self.command(container))


class Network:
    """Hosts on one bridge. `stack` stops all that runs on them."""

    def __init__(self, stack: ExitStack, directory: Path) -> None:
        self._stack = stack
        self.dir = directory
        self._names: list[str] = []
        self._hub = Host(self)
        # A bridge that is given no hardware address changes its address as ports join, and hosts
        # would go on sending to the old one.
        self._hub.ip(
            "link add hub address 02:00:00:00:00:01 type bridge",
            f"addr add {SUBNET}.1/24 dev hub",
            "link set hub up",
        )
        (directory / "resolv.conf").write_text(f"nameserver {SUBNET}.1\n")
        (directory / "hosts").touch()
        flags = ["--no-daemon", "--conf-file=", "--no-resolv", "--no-hosts", "--local=/#/"]
        flags += [f"--addn-hosts={directory}/hosts", f"--log-facility={directory}/dns.log"]
        flags += [f"--host-record={LOOPBACK_NAME},127.0.0.1"]
        self._dns = self.spawn([*self._hub.enter, "/usr/sbin/dnsmasq", *flags])
        log = directory / "dns.log"
        wait_until(lambda: log.exists() and "hosts" in log.read_text(), "dnsmasq")

    def spawn(self, command: list[str], piped: bool = False) -> subprocess.Popen[bytes]:
        output = subprocess.PIPE if piped else None
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, process_group=0
        )
        self._stack.enter_context(process)
        self._stack.callback(kill_group, process)
        return process

    def volume(self) -> Path:
        """An empty directory that any user can write."""
        made = Path(tempfile.mkdtemp(dir=self.dir))
        made.chmod(0o777)
        return made

    def add_host(self, *names: str) -> Host:
        host, number = Host(self), len(self._names) + 2
        self._hub.ip(
            f"link add port{number} type veth peer name eth0 netns {host.pid}",
            f"link set port{number} master hub up",
        )
        host.ip(f"addr add {SUBNET}.{number}/24 dev eth0", "link set eth0 up")
        self._names.append(f"{SUBNET}.{number} host{number} {' '.join(names)}\n")
        (self.dir / "hosts").write_text("".join(self._names))
        self._dns.send_signal(signal.SIGHUP)
        return host
