"""Reaching Redis: the URL, what is refused at the start, TLS, Sentinel and Cluster."""

import subprocess
import sys

import pytest
import trio

from gateway.config.settings import Store
from gateway.errors import Refusal
from gateway.store.redis.client import Client
from gateway.store.redis.url import parse
from tests.store.runs import Run, open_store, settings, until
from tests.store.servers import Cluster, Sentinel, command
from tests.support import ROOT, RedisServer, free_port, wait_until
from tests.support.tls import Certificates


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("redis://cache", {"topology": "standalone", "seeds": (("cache", 6379),), "tls": False}),
        ("rediss://u:p%2F@ss@[::1]:7000/3", {"username": "u", "password": "p/@ss", "db": 3}),
        (" REDIS://:secret@cache/\n", {"username": None, "password": "secret", "db": 0}),
        ("redis+cluster://a:1, b:2", {"topology": "cluster", "seeds": (("a", 1), ("b", 2))}),
        (
            "rediss+sentinel://a,b:2/main/1?sentinel_password=a+b&ca_file=/ca.pem",
            {"seeds": (("a", 26379), ("b", 2)), "service": "main", "sentinel_password": "a+b"},
        ),
    ],
)
def test_url_forms(url, expected):
    target = parse(url)
    assert {name: getattr(target, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("url", "fix"),
    [
        ("postgres://:hunter2@db", "redis://HOST"),
        ("redis://:hunter2/x@cache", "%2F"),
        ("redis://:hunter2#@cache", "%23"),
        ("redis://:hunter2", "HOST:PORT"),
        ("redis://cache:65536", "65535"),
        ("redis://a,b", "redis+cluster"),
        ("redis://cache/hunter2", "number"),
        ("redis+cluster://a/1", "only database 0"),
        ("redis+sentinel://:hunter2@a", "NAME"),
        ("redis://cache?hunter2", "ca_file"),
        ("redis://cache?ca_file=ca.pem", "rediss"),
        ("redis://cache?sentinel_password=hunter2", "redis+sentinel"),
        ("rediss://cache?key_file=key.pem", "cert_file"),
    ],
)
def test_a_bad_url_names_the_fix_and_not_the_password(url, fix):
    with pytest.raises(ValueError) as error:
        parse(url)
    assert fix in str(error.value)
    assert "hunter2" not in str(error.value)


def test_without_coredis_the_url_is_still_checked_and_opening_names_the_extra():
    code = (
        "import sys; sys.modules['coredis'] = None\n"
        "from gateway.store.redis import open_store, url\n"
        "print(url.parse('redis://cache').topology); open_store(None)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "standalone\n"
    assert "`redis` extra" in done.stderr


async def refusal_of(config):
    with pytest.raises(Refusal) as refusal:
        async with open_store(config):
            pass
    return refusal.value.message


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        (("--maxmemory-policy", "allkeys-lru"), "maxmemory-policy noeviction"),
        (("--maxmemory-policy", "volatile-ttl"), "maxmemory-policy noeviction"),
        (("--requirepass", "hunter2"), "password in store.url"),
        (("--cluster-enabled", "yes", "--cluster-port", "{port}"), "redis+cluster://"),
    ],
)
async def test_an_unfit_server_is_refused_with_the_fix(arguments, fix):
    with RedisServer(*(word.format(port=free_port()) for word in arguments)) as server:
        assert fix in await refusal_of(settings(server.url))


async def test_a_server_that_never_answers_is_named_without_the_password(monkeypatch):
    monkeypatch.setattr("gateway.store.redis.client._STARTUP", 0.5)
    address = f"127.0.0.1:{free_port()}"
    message = await refusal_of(settings(f"redis://:hunter2@{address}"))
    assert address in message
    assert "hunter2" not in message


async def test_tls_with_a_client_certificate_a_user_and_a_database(tmp_path):
    files, port = Certificates(tmp_path), free_port()
    with RedisServer(
        *("--tls-port", port, "--tls-ca-cert-file", files.ca_file),
        *("--tls-cert-file", files.cert_file, "--tls-key-file", files.key_file),
    ) as server:
        # The rule that docs/redis.md gives.
        rule = "on >p/w ~runwire:* &runwire:* +@all -@dangerous +info"
        assert rule.replace("p/w", "PASSWORD") in (ROOT / "docs/redis.md").read_text()
        command(server, "ACL", "SETUSER", "gw", *rule.split())
        options = f"ca_file={files.ca_file}&cert_file={files.cert_file}&key_file={files.key_file}"
        url = f"rediss://gw:p%2Fw@127.0.0.1:{port}/2?{options}"
        async with open_store(settings(url, prefix="runwire")) as store:
            run = await Run.create(store, channel="c", names=["n"])
            await run.finish()
            assert (await store.find("ann", "n")).status == "completed"
        assert b"db2:keys=" in command(server, "INFO", "keyspace")


@pytest.mark.parametrize(
    ("url", "failover"), [("redis+cluster://a", 15 * 1.5), ("redis+sentinel://a/main", 30)]
)
async def test_the_lease_outlasts_a_stock_failover_unless_it_is_set(url, failover):
    assert Client(Store(url=url)).lease * 0.7 > failover + 5
    assert Client(Store(url=url, lease=3)).lease == 3


async def runs_survive(url, disturb):
    """Streams 24 runs from one node to another while `disturb` runs in a thread."""
    config, calm = settings(url, lease=20), trio.Event()

    async def stream(task_status):
        run = await Run.create(here)
        async with there.open(run.id) as log:
            task_status.started()
            while not calm.is_set():
                run.say(len(run.events))
                await trio.sleep(0.03)
            await run.finish()
            await until(lambda: log.events.state != "open")
            assert (log.events.data, log.events.state, run.interrupts) == (run.data, "done", [])
        runs.append(run)

    async with open_store(config) as here, open_store(config) as there:
        runs = []
        async with trio.open_nursery() as nursery:
            for _ in range(24):
                await nursery.start(stream)
            await trio.to_thread.run_sync(disturb)
            calm.set()
        async with open_store(config) as fresh:
            for run in runs:
                async with fresh.open(run.id) as log:
                    assert (log.events.data, log.info.status) == (run.data, "completed")


async def test_live_runs_survive_a_sentinel_failover_that_loses_writes():
    with Sentinel() as sentinel:

        def disturb():
            # A run that the replica has never heard of is lost whole, which is another test.
            command(sentinel.primary, "SET", "so-far", 1)
            wait_until(lambda: command(sentinel.replica, "EXISTS", "so-far"), "the replica")
            sentinel.fail_over().kill()

        # The first Sentinel in the list is not there.
        await runs_survive(sentinel.url.replace("//", f"//127.0.0.1:{free_port()},"), disturb)


async def test_live_runs_survive_a_move_of_slots_in_a_cluster():
    with Cluster() as cluster:
        # Slots 1584 and 1716 hold two of the shards.
        await runs_survive(cluster.url, lambda: cluster.move_slots(1584, 1716))
        assert all(command(server, "DBSIZE") for server in cluster.servers[1:])
