"""Three replicas behind the shipped HAProxy configuration, with Valkey."""

import itertools
import json
import random
import socket
import ssl
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest
from kiln.v1 import policy_pb2
from support.api import Call, Client, pb, request
from support.certificates import Authority
from support.client import SOFTPLUS, expect, module, write
from support.daemons import UNDER_SANITIZERS, Served, failure, http_get
from support.farm import Farm, Proxy
from support.programs import Daemon, check, run, wait_until

SUCCESSES = 'kiln_requests_total{outcome="success"}'


@pytest.fixture
def farm(tmp_path: Path) -> Iterator[Farm]:
    (tmp_path / "farm").mkdir()
    with ExitStack() as stack:
        yield Farm(stack, tmp_path / "farm")


@pytest.fixture
def proxy(farm: Farm) -> Iterator[Proxy]:
    with farm.proxy() as running:
        yield running


def kernels(directory: Path, count: int) -> list[Path]:
    """Inputs whose objects all differ."""
    return [write(directory / f"k{i}.mlir", module(kernel=f"k{i}")) for i in range(count)]


def tiers(lines: bytes) -> Counter[str]:
    return Counter(json.loads(line)["objects"][0]["cache"] for line in lines.splitlines())


def contents(directory: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def held_call(client: Client) -> tuple[Call, pb.HookCall]:
    """A call that stays in flight until its hook is answered."""
    call = client.start(request(module(), client_hooks=[policy_pb2.ISA]))
    return call, next(call.hook_calls())


def release(call: Call, hook: pb.HookCall) -> list[bytes]:
    call.send(hook_reply=pb.HookReply(id=hook.id))
    return call.finish().objects


def in_flight(replica: Served) -> float:
    return replica.metric("kiln_requests_in_flight")


def test_2000_requests_survive_a_kill_and_a_valkey_restart(
    farm: Farm, proxy: Proxy, daemon: Daemon, tmp_path: Path
) -> None:
    inputs = kernels(tmp_path / "in", 500)
    check(*daemon.command("compile", *inputs, "-o", f"{tmp_path}/expected/"))
    victim, *survivors = farm.replicas

    def served() -> float:
        return sum(replica.metric(SUCCESSES) for replica in survivors)

    with ExitStack() as stack:
        clients = []
        for i in range(4):
            order = random.Random(i).sample(inputs, len(inputs))
            command = proxy.command("compile", *order, "-j", 8, "--json", "-o", f"{tmp_path}/{i}/")
            log = stack.enter_context(open(tmp_path / f"{i}.json", "wb"))
            clients.append(stack.enter_context(subprocess.Popen(command, stdout=log)))
            stack.callback(clients[-1].kill)
        wait_until(lambda: served() >= 100, "the first results")
        # The frozen replica holds calls, so no client can finish before both faults.
        with victim.frozen():
            wait_until(lambda: in_flight(victim) >= 4, "calls on the victim")
            farm.valkey.stop()
            assert [client.poll() for client in clients].count(None) > 0
            victim.process.kill()
            victim.process.wait()
        errors = 'kiln_cache_errors_total{tier="shared"}'
        wait_until(lambda: any(each.metric(errors) for each in survivors), "Valkey to be missed")
        farm.valkey.start()
        assert [client.wait(300) for client in clients] == [0] * 4

    expected = contents(tmp_path / "expected")
    assert len(set(expected.values())) == 500
    for i in range(4):
        assert tiers((tmp_path / f"{i}.json").read_bytes()).total() == 500
        assert contents(tmp_path / str(i)) == expected

    names = (f"after{i}" for i in itertools.count())

    def shares() -> bool:
        text = module(kernel=next(names))
        survivors[0].client.compile(text)
        return survivors[1].client.compile(text).tiers == ["shared"]

    wait_until(shares, "the new Valkey to be used")


def test_equal_requests_meet_on_one_replica_through_any_proxy(
    farm: Farm, proxy: Proxy, tmp_path: Path
) -> None:
    batch = ["compile", *kernels(tmp_path, 60), "-j", 1, "--json", "-o", f"{tmp_path}/out/"]
    assert tiers(check(*proxy.command(*batch))) == {"miss": 60}
    with farm.proxy() as second:
        assert tiers(check(*second.command(*batch))) == {"memory": 60}
    shares = [replica.metric(SUCCESSES) / 2 for replica in farm.replicas]
    assert min(shares) >= 5

    # Only the keys of a replica that leaves move, and what it compiled is not lost.
    farm.replicas[0].stop()
    proxy.wait_for_replicas(2)
    assert tiers(check(*proxy.command(*batch))) == {"shared": shares[0], "memory": 60 - shares[0]}


def test_a_hot_key_spills_over(farm: Farm, proxy: Proxy) -> None:
    with proxy.client(key="hot") as client:
        calls = [client.start(None) for _ in range(30)]
        wait_until(lambda: sum(map(in_flight, farm.replicas)) == 30, "the calls to arrive")
        assert 10 < max(map(in_flight, farm.replicas)) <= 16
        for call in calls:
            call.stream.cancel()


def test_a_draining_replica_loses_nothing(farm: Farm, proxy: Proxy, tmp_path: Path) -> None:
    with proxy.client() as client:
        held = held_call(client)
        (draining,) = filter(in_flight, farm.replicas)
        draining.process.terminate()
        draining.wait_for_log("draining")
        # The proxy has not noticed yet, so the CLI is refused and tries again.
        check(*proxy.command("compile", *kernels(tmp_path, 20), "-o", f"{tmp_path}/out/"))
        proxy.wait_for_replicas(2)
        for i in range(6):
            assert client.compile(module(kernel=f"new{i}")).objects
        assert release(*held) == client.compile(module()).objects
        assert draining.process.wait(60) == 0


def test_large_messages_pass_both_ways(proxy: Proxy, daemon: Daemon, tmp_path: Path) -> None:
    text = f'module attributes {{test.data = "{"x" * (12 << 20)}"}} {{\n{module()}}}\n'
    flags = [write(tmp_path / "large.mlir", text), "--emit", "mlir"]
    output = check(*proxy.command("compile", *flags, "-o", "-"))
    assert len(output) > 12 << 20
    assert output == daemon.compile(*flags)


def test_the_proxy_lends_callers_no_rights(farm: Farm, proxy: Proxy) -> None:
    for token in ("", "wrong"):
        with proxy.client(token) as client:
            refused = failure(lambda: client.compile(module()))
            assert refused.code() == grpc.StatusCode.UNAUTHENTICATED
    for subcommand in ("stop", "clear-cache"):
        expect(run(*proxy.command(subcommand)), 3, "admin token")
    assert [http_get(each.http_port, "/readyz")[0] for each in farm.replicas] == [200] * 3


def test_a_refusal_keeps_its_reason(proxy: Proxy, tmp_path: Path) -> None:
    """A replica has its answer before a large or hooked call has closed its side."""
    for padding, hooks in itertools.product([0, 2 << 20], [[], ["--hook", "isa=cat"]]):
        source = write(tmp_path / "k.mlir", module() + "//" * padding)
        command = proxy.command("compile", source, *hooks, "-o", "-", "--retry-for", 0)
        check(*command)
        expect(run(*command, "--toolchain", "another"), 3, "not the pinned one")
        command[command.index("--token-file") + 1] = str(write(tmp_path / "token", "wrong"))
        expect(run(*command), 3, "the token is missing or wrong")


def test_client_certificates(farm: Farm, tmp_path: Path) -> None:
    clients = Authority(tmp_path)
    good, bad = clients.issue("builder"), farm.identity
    with farm.proxy(KILN_PROXY_CLIENT_CA=clients.cert) as proxy:
        status = proxy.command("status", "--retry-for", 0)
        check(*status, "--tls-cert", good.cert, "--tls-key", good.key)
        expect(run(*status, "--tls-cert", bad.cert, "--tls-key", bad.key), 3)
        expect(run(*status), 3)


@pytest.mark.parametrize("fault", ["authority", "name"])
def test_a_replica_with_a_wrong_certificate_gets_no_call(
    farm: Farm, tmp_path: Path, fault: str
) -> None:
    if fault == "name":
        identity = farm.authority.issue("other")
    else:
        identity = Authority(tmp_path).issue("kilnd", "DNS:kilnd")
    farm.replicas = [farm.start_replica(identity)]
    with farm.proxy() as proxy:
        expect(run(*proxy.command("compile", SOFTPLUS, "-o", "-", "--retry-for", 0)), 3)
    assert '"compile"' not in farm.replicas[0].log()


def test_the_proxy_asks_for_the_replicas_own_name(farm: Farm) -> None:
    """Without an SNI of its own, HAProxy 3.3 would send and verify the one that clients use."""
    names: list[str | None] = []
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(farm.identity.cert, farm.identity.key)
    tls.sni_callback = lambda _socket, name, _context: names.append(name)
    farm.replicas = farm.replicas[:1]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        farm.ports[farm.replicas[0]] = listener.getsockname()[1]
        with farm.proxy() as proxy, proxy.client() as client:
            client.start(request(module()))
            tls.wrap_socket(listener.accept()[0], server_side=True).close()
    assert names == ["kilnd"]


def test_no_replica_is_ready(farm: Farm, proxy: Proxy) -> None:
    for replica in farm.replicas:
        replica.stop()
    proxy.wait_for_replicas(0)
    assert not proxy.is_ready()
    assert http_get(proxy.status_port, "/healthz")[0] == 200
    expect(run(*proxy.command("status", "--retry-for", 0)), 3, "no replica is ready")


def test_a_renewed_certificate_is_served_and_no_call_is_cut(farm: Farm, proxy: Proxy) -> None:
    host, port = proxy.address.split(":")
    with proxy.client() as client:
        held = held_call(client)
        renewed = farm.authority.issue("kilnd", "DNS:kilnd,IP:127.0.0.1").cert.read_text()
        wait_until(lambda: ssl.get_server_certificate((host, int(port))) == renewed, "a reload")
        assert release(*held)


def test_a_stopping_proxy_finishes_its_calls(proxy: Proxy) -> None:
    with proxy.client() as client:
        held = held_call(client)
        proxy.process.terminate()
        wait_until(lambda: not proxy.is_ready(), "the proxy to stop listening")
        assert release(*held)
    assert proxy.process.wait(60) == 0


def test_replicas_see_the_callers_address_and_not_what_it_claims(farm: Farm, proxy: Proxy) -> None:
    with proxy.client() as client:
        client.metadata.append(("x-forwarded-for", "someone-else"))
        wanted = client.compile(module()).result.request_id
    lines = [json.loads(line) for each in farm.replicas for line in each.log().splitlines()]
    (caller,) = [line["client"] for line in lines if line.get("request_id") == wanted]
    # The address of a peer, such as the proxy, would start with "ipv4:".
    assert caller == "127.0.0.1/token1"


@UNDER_SANITIZERS
def test_a_status_that_waits_for_the_client(program: Path) -> None:
    hooked = request("x", client_hooks=[policy_pb2.ISA], toolchain_fingerprint="another")
    with Served(program, "--behind-proxy") as daemon:
        assert daemon.client.compile("x").objects
        assert failure(daemon.client.start(hooked).finish).code().name == "FAILED_PRECONDITION"
        # These two never close their side.
        cancelled, patient = daemon.client.start(hooked), daemon.client.start(hooked)
        assert next(cancelled.stream).ByteSize() == 0
        cancelled.stream.cancel()
        assert failure(lambda: list(patient.stream)).code().name == "FAILED_PRECONDITION"
        daemon.wait_for("kiln_requests_in_flight", 0)
