"""What each stage of the cascade earns, and what lost readings cost, on the last fifth of a history.

    python benchmarks/forecast_parts.py DATA/classroom.csv --timezone Asia/Dhaka

Each figure is a mean absolute error as a ratio of the last reading's, geometric over channels, on
a sample of the test span. Online calibration is left out, so that it hides nothing.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_agent.forecasting.features.past import KNOTS
from edge_agent.forecasting.lookback import last_readings
from edge_agent.forecasting.models.bundle import load_bundle
from edge_agent.forecasting.models.cascade import boosted_knots
from edge_agent.forecasting.models.runtime import Booster, Network
from edge_agent.forecasting.raw_forecast import native_bands
from training.forecasting.cascade_training import errors_of, sample, train_booster
from training.forecasting.examples import ahead, make_examples, usable_origins
from training.forecasting.export import export_cascade
from training.forecasting.fit import fit_bundle
from training.forecasting.network import with_site
from training.forecasting.prior.pretraining import TWO_HOURS
from training.forecasting.recipe import MAX_ROWS
from training.history.load import load_history

SAMPLES = 1_500
LONE_TREES = 600  # alone, LightGBM has more to learn than it has after the LSTM


class NoNetwork:
    def each(self, patches, *others):
        return np.zeros((*patches.shape[:2], len(KNOTS), 3), np.float32)


def ablated(bundle, training, random):
    """The bundle with each part removed in turn."""
    manifest, step_s = bundle.manifest, training.step_s
    most = MAX_ROWS // (len(manifest.targets) * len(boosted_knots(step_s)))
    origins = sample(usable_origins(training, manifest.target_names), most, random)
    examples = make_examples(
        manifest.targets, manifest.inputs, [(training, origins)], training, bundle.calendar
    )
    errors = errors_of(examples, NoNetwork().each(examples.features.patches), step_s)
    lone = train_booster(errors, np.ones(len(origins), bool), LONE_TREES, 0)
    shapes = [each.shape[2:] for each in examples.features.inputs]
    priors = [with_site(member, *shapes[-1]) for member in TWO_HOURS.load()]
    general = Network(export_cascade(priors, shapes))
    return {
        "without LightGBM": replace(bundle, booster=None),
        "without the LSTM": replace(bundle, network=NoNetwork(), booster=Booster(lone)),
        "the shipped networks alone": replace(bundle, network=general, booster=None),
    }


def ratios(bundle, seen, truth, origins):
    """For each channel, against the last reading of the undamaged history."""
    result = {}
    bands = np.concatenate([native_bands(bundle, seen, part) for part in np.array_split(origins, 10)], axis=1)
    for name, band in zip(bundle.manifest.target_names, bands, strict=True):
        measured = ahead(truth[name], origins, np.arange(1, band.shape[1] + 1))
        errors = np.abs(
            [band[..., 1] - measured, last_readings(truth[name][None], origins, truth.step_s).T - measured]
        )
        if (known := ~np.isnan(errors.sum(axis=0))).any():
            result[name] = errors[0, known].sum() / errors[1, known].sum()
    return result


def geometric(values):
    return np.exp(np.log(list(values)).mean())


def measure(bundle, history):
    random, names = np.random.default_rng(0), bundle.manifest.target_names
    origins = usable_origins(history, names)
    origins = sample(origins[history.times[origins] >= bundle.manifest.trained_until], SAMPLES, random)
    whole = ratios(bundle, history, history, origins)
    print(f"{'whole':<28}{geometric(whole.values()):.3f}")
    for label, part in ablated(
        bundle, history.between(history.start, bundle.manifest.trained_until), random
    ).items():
        print(f"{label:<28}{geometric(ratios(part, history, history, origins).values()):.3f}")
    dropped = {
        name: np.where(random.random(history.steps) < 0.2, np.nan, history[name]) for name in history.series
    }
    gappy = ratios(bundle, history.with_series(dropped), history, origins)
    print(f"{'20 % of readings dropped':<28}{geometric(gappy.values()):.3f}")
    for name in names if len(names) > 1 else ():
        others = ratios(bundle, history.with_series({name: np.full(history.steps, np.nan)}), history, origins)
        growth = geometric(ratio / whole[other] for other, ratio in others.items()) - 1
        print(f"{name + ' absent':<28}{growth:+.1%} on the other channels")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("history", type=Path)
    parser.add_argument("--timezone")
    parser.add_argument(
        "--bundle", type=Path, help="one trained on the start of this history, to save the fit"
    )
    arguments = parser.parse_args()
    history = load_history([arguments.history], timezone=arguments.timezone)
    window = history.window
    with tempfile.TemporaryDirectory() as folder:
        if not arguments.bundle:
            origins, arguments.bundle = usable_origins(window, ["temperature"]), Path(folder, "bundle")
            split = int(window.times[origins[len(origins) * 4 // 5]])
            fit_bundle(window.between(window.start, split), arguments.bundle, history.calendar)
        measure(load_bundle(arguments.bundle), window)


if __name__ == "__main__":
    main()
