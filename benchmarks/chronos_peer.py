"""Chronos-2's forecasts for days_ahead.py: `chronos_peer.py CONTEXTS.npy FORECASTS.npy LEADS`.

Run it with a Python that has the package chronos-forecasting. Contexts are shaped (times, series, hours), and
forecasts (series, times, leads, 3). The series of one time are forecast together.
"""

import sys

import numpy as np
from chronos import Chronos2Pipeline

if __name__ == "__main__":
    contexts, out, leads = sys.argv[1:]
    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    bands, _ = pipeline.predict_quantiles(np.load(contexts), int(leads), [0.1, 0.5, 0.9], batch_size=20)
    np.save(out, np.stack([each.numpy() for each in bands], axis=1))
