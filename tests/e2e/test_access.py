"""TLS, tokens and who may administer, with a fake compiler and under sanitizers."""

import os
import shutil
from pathlib import Path

import grpc
from support.api import Client
from support.certificates import Authority, Identity
from support.daemons import UNDER_SANITIZERS, Served, failure
from support.programs import free_port, run, wait_until

pytestmark = UNDER_SANITIZERS
Code = grpc.StatusCode


def tls(ca: Authority, identity: Identity | None = None) -> grpc.ChannelCredentials:
    pair = [identity.key.read_bytes(), identity.cert.read_bytes()] if identity else []
    return grpc.ssl_channel_credentials(ca.cert.read_bytes(), *pair)


def status(address: str, credentials: grpc.ChannelCredentials | None, token: str = "") -> Code:
    """Of a compile on a new connection."""
    with Client(address, credentials, token) as client:
        try:
            assert client.compile("m echo").objects
        except grpc.RpcError as error:
            return error.code()
    return Code.OK


def test_tokens_over_tls_reload_without_a_restart(program: Path, tmp_path: Path) -> None:
    ca, address = Authority(tmp_path), f"localhost:{free_port()}"
    server, tokens = ca.issue("server"), tmp_path / "tokens"
    tokens.write_bytes(b"\xef\xbb\xbfs3cr-one for the farm\r\n# s3cr-old\r\n\r\ns3cr-two\r\n")
    flags = ["--tls-cert", server.cert, "--tls-key", server.key, "--token-file", tokens]
    with Served(program, "--listen", address, *flags) as daemon:
        assert [status(address, tls(ca), each) for each in ("s3cr-one", "s3cr-two")] == [
            Code.OK
        ] * 2
        for wrong in ("", "s3cr-old", "#", "farm", "s3cr-on"):
            assert status(address, tls(ca), wrong) == Code.UNAUTHENTICATED
        with Client(address, tls(ca)) as anonymous:
            assert failure(anonymous.info).code() == Code.UNAUTHENTICATED
        assert status(address, None, "s3cr-one") == Code.UNAVAILABLE
        assert daemon.client.compile("m local").objects

        with Client(address, tls(ca), "s3cr-one") as connected:
            assert connected.info().pid
            tokens.write_text("s3cr-new")
            wait_until(lambda: status(address, tls(ca), "s3cr-new") == Code.OK, "the new token")
            assert failure(connected.info).code() == Code.UNAUTHENTICATED
        tokens.unlink()
        daemon.wait_for_log("tokens not reloaded")
        assert status(address, tls(ca), "s3cr-new") == Code.OK
        assert status(address, tls(ca)) == Code.UNAUTHENTICATED
        assert "s3cr" not in daemon.log()


def test_mutual_tls_reloads_without_a_restart(program: Path, tmp_path: Path) -> None:
    old, new = Authority(tmp_path, "old"), Authority(tmp_path, "new")
    for name, ca in [("first", old), ("second", new)]:
        (tmp_path / name).mkdir()
        for file, source in zip(["cert", "key", "ca"], [*ca.issue("server"), ca.cert], strict=True):
            shutil.copy(source, tmp_path / name / file)
    live, address = tmp_path / "live", f"127.0.0.1:{free_port()}"
    live.symlink_to("first")
    flags = ["--tls-cert", live / "cert", "--tls-key", live / "key", "--tls-client-ca", live / "ca"]
    alice, bob = old.issue("alice", "DNS:alice"), new.issue("bob", "DNS:bob")
    with Served(program, "--listen", address, *flags) as daemon:
        assert status(address, tls(old, alice)) == Code.OK
        assert "/alice" in daemon.log()
        for wrong in (tls(old), tls(old, bob), tls(new, alice)):
            assert status(address, wrong) == Code.UNAVAILABLE
        # As Kubernetes updates a secret.
        (tmp_path / "next").symlink_to("second")
        os.replace(tmp_path / "next", live)
        wait_until(lambda: status(address, tls(new, bob)) == Code.OK, "the new certificates")
        assert status(address, tls(new, alice)) == Code.UNAVAILABLE


def test_only_admins_stop_the_daemon_or_clear_its_cache(program: Path, tmp_path: Path) -> None:
    (tmp_path / "admins").write_text("boss\n")
    (tmp_path / "tokens").write_text("user\n")
    admins = ["--admin-token-file", tmp_path / "admins"]
    for flags in ([], ["--token-file", tmp_path / "tokens"]):
        address = f"127.0.0.1:{free_port()}"
        with Served(program, "--listen", address, *admins, *flags) as daemon:
            with Client(address, token="user") as user, Client(address, token="boss") as boss:
                user.compile("m echo")
                for method in ("Shutdown", "ClearCache"):
                    assert failure(lambda m=method: user.unary(m)).code() == Code.PERMISSION_DENIED
                assert boss.compile("m echo").tiers == ["memory"]
                boss.unary("ClearCache")
                assert user.compile("m echo").tiers == ["miss"]
                boss.unary("Shutdown")
            assert daemon.process.wait(60) == 0


def test_a_forwarded_address_names_the_caller_and_grants_nothing(program: Path) -> None:
    for flags, name in [([], "ipv4:127.0.0.1"), (["--behind-proxy"], "fd:9")]:
        address = f"127.0.0.1:{free_port()}"
        with Served(program, "--listen", address, *flags) as daemon, Client(address) as client:
            client.metadata.append(("x-forwarded-for", "192.0.2.1, fd:9"))
            assert client.compile("m echo").objects and f"client={name} " in daemon.log()
            assert failure(lambda c=client: c.unary("Shutdown")).code() == Code.PERMISSION_DENIED


def test_unsafe_or_unusable_settings_are_refused(program: Path, tmp_path: Path) -> None:
    ca = Authority(tmp_path)
    server, other = ca.issue("server"), ca.issue("other")
    cert, tokens, empty = ["--tls-cert", server.cert], tmp_path / "tokens", tmp_path / "empty"
    encrypted = [*cert, "--tls-key", server.key]
    tokens.write_text("token\n")
    empty.write_text("# none\n")
    # The policy is read after the addresses are checked and before any is bound, so a
    # missing one shows that an address was accepted, and nothing listens beyond loopback.
    accepted = "absent.policy"
    cases: list[tuple[list[object], str]] = [
        ([], "beyond loopback"),
        (encrypted, "beyond loopback"),
        (["--token-file", tokens], "beyond loopback"),
        (["--insecure"], accepted),
        ([*encrypted, "--token-file", tokens], accepted),
        ([*encrypted, "--tls-client-ca", ca.cert], accepted),
        ([*encrypted, "--token-file", empty], "holds no token"),
        ([*encrypted, "--token-file", ""], "it is empty"),
        ([*encrypted, "--tls-client-ca", tokens], "--tls-client-ca: cannot use"),
        ([*cert, "--tls-key", other.key], "--tls-key: cannot use"),
        (cert, "requires --tls-key"),
    ]
    base = [program, "--no-cache", "-j1", "--policy", tmp_path / accepted, "--listen"]
    for flags, words in cases:
        result = run(*base, "0.0.0.0:0", *flags)
        assert result.returncode in (1, 2) and words in result.stderr.decode(), flags
    assert b"beyond loopback" in run(*base, "[::]:0").stderr
    assert b"HOST:PORT" in run(*base, "7000").stderr
