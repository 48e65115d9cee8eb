"""What is done to the nodes and to Redis. Each fault returns once its victim is back."""

import time

from tests.store.servers import command
from tests.support import wait_until


def sigterm(rig, rng):
    node = rng.choice(rig.nodes)
    node.terminate()
    assert node.wait() == 0, node.output[-4000:]
    node.start()


def sigkill(rig, rng):
    rng.choice(rig.nodes).restart()


def redis_restart(rig, rng):
    """It comes back from a snapshot, without its last writes."""
    primary = rig.redis.primary
    command(primary, "SAVE")
    time.sleep(rng.uniform(0.1, 0.5))
    primary.kill()
    primary.start()
    _rejoin(rig.redis)


def redis_crash_and_failover(rig, rng):
    primary = rig.redis.primary
    primary.kill()
    wait_until(lambda: rig.redis.primary is not primary, "the failover", timeout=40)
    primary.start()
    _rejoin(rig.redis)


def redis_planned_failover(rig, rng):
    rig.redis.fail_over()
    time.sleep(rng.uniform(0.2, 0.6))  # with two primaries
    _rejoin(rig.redis)


def _rejoin(redis):
    # Sentinel would do this too, but only after many seconds.
    command(redis.replica, "REPLICAOF", "127.0.0.1", redis.primary.port)
    redis.wait_for_replica()


NODE_FAULTS = sigterm, sigkill
STORE_FAULTS = redis_restart, redis_crash_and_failover, redis_planned_failover
