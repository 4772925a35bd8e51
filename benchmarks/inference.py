"""One zone's forecast on one core, beside Chronos-2 where it is installed."""

import json
import os
import subprocess
import sys
import time
from statistics import median

from benchmarks import sites
from benchmarks.rows import Row
from edge_agent.core.channels import AIR
from edge_agent.core.window import Window
from edge_agent.forecasting import forecaster
from edge_agent.forecasting.models.bundle import load_bundle

CHRONOS = """
import json, statistics, sys, time, torch
from chronos import Chronos2Pipeline
torch.set_num_threads(1)
pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
context, seconds = torch.tensor([json.load(sys.stdin)]), []
for _ in range(4):
    began = time.process_time()
    pipeline.predict_quantiles(context, prediction_length=24, quantile_levels=[0.1, 0.5, 0.9])
    seconds.append(time.process_time() - began)
print(statistics.median(seconds[1:]))
"""


def _forecast_ms(window):
    bundle, live, seconds = load_bundle(sites.bundle(AIR)), None, []
    steps = forecaster.window_steps(bundle, 300)
    for end in window.times[-200:].tolist():
        seen, began = window.slid_to(end, steps), time.process_time()
        forecast, live = forecaster.forecast(bundle, seen, bundle.calendar, live)
        seconds.append(time.process_time() - began)
        assert forecast.source == "cascade"
    return median(seconds) * 1e3


def rows(_data):
    hall = sites.history()
    window = Window(hall.start, 300, hall.steps, {name: hall[name] for name in AIR})
    ours_ms = _forecast_ms(window)
    yield Row("Forecast of one zone, five channels", f"{ours_ms:.1f} ms")
    context = json.dumps([window[name][-2_016:].tolist() for name in AIR])
    command = [os.environ.get("CHRONOS_PYTHON", sys.executable), "-c", CHRONOS]
    peer = subprocess.run(command, input=context, capture_output=True, text=True)
    if peer.returncode:
        yield Row("The same, beside Chronos-2", "not run", peer.stderr.strip().splitlines()[-1][:80])
    else:
        ratio = float(peer.stdout) * 1e3 / ours_ms
        beside = f"Chronos-2: {float(peer.stdout) * 1e3:,.0f} ms"
        yield Row("The same, beside Chronos-2", f"{ratio:,.0f} times as fast", beside)
