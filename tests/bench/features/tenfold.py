"""The measurement that the features share."""

import time


def tenfold(rig, size, prepare):
    """Time `prepare(size)()` and the same at ten times the size, beside live streams.

    The hold-up is the longest delay of any live event meanwhile; they are 2 ms apart. An action
    returns a dict if it has better figures than the gateway's, as a client does.
    """
    live, figures, holdups = rig.held(10), {"size": size}, []
    prepare(max(1, size // 10))()  # what is paid only once must not hide in the small size
    for name, amount in [("small", size), ("large", 10 * size)]:
        action = prepare(amount)
        rig.process.reset_peak()
        before = rig.process.memory()
        with rig.paced(live, 10, 50, lead_in=0.05) as reading:
            began = time.perf_counter()
            result = action()
            measured = {"ms": (time.perf_counter() - began) * 1000}
        measured["mb"] = max(0, rig.process.memory("VmHWM") - before) / 1e6
        measured |= result if isinstance(result, dict) else {}
        figures |= {f"{name}_{unit}": value for unit, value in measured.items()}
        holdups.append(reading.delay.worst)
    live.finish()
    return {**figures, "holdup_ms": max(holdups), "others_pct": rig.disturbance()}
