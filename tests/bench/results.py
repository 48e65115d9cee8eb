"""The samples of a run, as they are saved, and their medians."""

import json
import statistics
from dataclasses import asdict, dataclass, field


@dataclass
class Results:
    """A sample has `workload`, `subject` (a relay or a feature), and `figures` or `error`."""

    date: str
    hardware: str
    versions: dict
    commands: list
    samples: list = field(default_factory=list)

    @classmethod
    def load(cls, paths):
        """Where two files have the same workload and subject, the later one's samples count."""
        merged, *later = (cls(**json.loads(path.read_text())) for path in paths)
        for other in later:
            replaced = {_key(sample) for sample in other.samples}
            merged.samples = [s for s in merged.samples if _key(s) not in replaced] + other.samples
            merged.commands += other.commands
        return merged

    def save(self, path):
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    def subjects(self, workload):
        return list(dict.fromkeys(s["subject"] for s in self.samples if s["workload"] == workload))

    def values(self, workload, subject, name):
        found = (s.get("figures", {}) for s in self.samples if _key(s) == (workload, subject))
        return [figures[name] for figures in found if name in figures]

    def median(self, workload, subject, name):
        values = self.values(workload, subject, name)
        return statistics.median(values) if values else None

    def qualifier(self, workload, subject, name):
        """The words before a figure that the load generator limited in most repeats, or none."""
        if name in ("streams", "runs_per_s") and self.median(workload, subject, "at_least"):
            return "at least "
        if name == "replay_ms" and self.median(workload, subject, "generator_bound"):
            return "at most "
        return ""

    def failures(self):
        return [sample for sample in self.samples if "error" in sample]


def _key(sample):
    return sample["workload"], sample["subject"]


def number(value):
    """Three significant digits, or all those before the point."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"
