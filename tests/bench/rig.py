"""One relay under one generator, and the measurements that every workload is made of."""

import contextlib
import time
from dataclasses import dataclass

from tests.bench.generator import Percentiles
from tests.bench.machine import Family, relay_core_idle

DELAY_LIMIT_MS = 50


@dataclass
class Reading:
    """What one stretch of time cost. The last three are there for paced streams."""

    seconds: float = 0
    cpu: float = 0
    redis_cpu: float = 0
    generator_cpu: float = 0
    idle: float = 0
    delivered: int = 0
    delay: Percentiles | None = None
    lateness: Percentiles | None = None

    @property
    def cpu_us_per_event(self):
        return self.cpu / self.delivered * 1e6

    @property
    def generator_bound(self):
        """Whether the load's core was full and, if events were paced, they went out late."""
        full = (self.generator_cpu + self.redis_cpu) / self.seconds > 0.9
        return full and (self.lateness is None or self.lateness.p99 > DELAY_LIMIT_MS / 10)


class Rig:
    def __init__(self, generator, relay, *, quick=False, profiler=None):
        self.generator, self.relay, self.quick = generator, relay, quick
        self._profiler, self._readings = profiler, []
        self._warm_up(min(relay.warm_up_runs, 50))
        self.process = Family(relay.pid)
        # Read before any longer warm-up, whose garbage would hide the memory that streams take.
        self.memory_at_rest = self.process.memory()
        self._warm_up(max(0, relay.warm_up_runs - 50))
        self._redis = relay.redis and Family(relay.redis.process.pid)
        self._load = Family(generator.pid)

    def runs(self, script=None, **options):
        return self.generator.runs(self.relay.port, script or self.relay.script, **options)

    def held(self, count, script=None):
        """Open streams that stay silent after one event, until they are paced."""
        batch = self.runs(script, held=True)
        batch.start(count)
        return batch

    def readers(self, request, of):
        return self.generator.readers(self.relay.port, request, of)

    @contextlib.contextmanager
    def metered(self):
        """Yield a Reading, which is filled in when the block ends."""
        profiler, reading = self._profiler, Reading()
        with profiler.sampling(self.relay.pid) if profiler else contextlib.nullcontext():
            before = self._counters()
            self.generator.command("open")
            yield reading
            self.generator.command("close")
            used = [now - then for now, then in zip(self._counters(), before, strict=True)]
        reading.seconds, reading.cpu, reading.redis_cpu, reading.generator_cpu, reading.idle = used
        self._readings.append(reading)

    def disturbance(self):
        """The percentage of the relay's core that went to other programs while it was metered."""
        taken = sum(each.seconds - each.cpu - each.idle for each in self._readings)
        return max(0, round(100 * taken / sum(each.seconds for each in self._readings)))

    @contextlib.contextmanager
    def paced(self, batch, streams, per_second, *, lead_in=0.3, readers=None):
        """Like `metered`, with events flowing; the Reading has the delay of each one sent."""
        batch.pace(streams, per_second)
        time.sleep(lead_in)
        with self.metered() as reading:
            yield reading
        # Keep the load on until whatever is still on its way is over the limit.
        time.sleep(DELAY_LIMIT_MS / 1000)
        batch.pace(0)
        for group in filter(None, [batch, readers]):
            group.settle()
        tally = self.generator.command("tally")
        reading.delivered = tally["delivered"]
        reading.delay, reading.lateness = map(Percentiles.of, (tally["delay"], tally["lateness"]))

    def sample(self, batch, streams, per_second, seconds=2.0, **options):
        # A profile needs many more samples than a mean does.
        stretch = 3 if self._profiler else 0.5 if self.quick else 1
        with self.paced(batch, streams, per_second, **options) as reading:
            time.sleep(seconds * stretch)
        return reading

    def _warm_up(self, runs):
        """Get imports, pools and JIT compilers out of the way."""
        self.runs(events=20).start(runs, at_once=8, within=3)

    def _counters(self):
        redis = self._redis.cpu() if self._redis else 0
        return time.perf_counter(), self.process.cpu(), redis, self._load.cpu(), relay_core_idle()
