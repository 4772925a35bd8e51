"""Checks `bill` against PySAM's Utilityrate5 on a year of quarter-hours, and times the tariff's functions.

Both read the same URDB JSON, each with its own importer. The rates are drawn at random, or named as files.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PySAM import Utilityrate5, UtilityRateTools

from edge_agent.control.tariff import bill, billing_period, demand_rates, peaks, prices
from edge_agent.control.tariff_settings import Tariff
from edge_agent.core.calendar import Calendar

START = 1_514_764_800  # 2018: PySAM's year begins on a Monday and has no leap day
STEP_S, STEPS = 900, 365 * 96
TOLERANCE = 1e-9


def random_rate(rng):
    """Three seasons with their own weekday and weekend hours; some prices are negative."""

    def structure(low, high):
        return [[{"rate": rng.uniform(low, high), "adj": rng.uniform(0, high / 10)}] for _ in range(5)]

    def grid():
        days = [rng.integers(5, size=5)[np.sort(rng.integers(5, size=24))].tolist() for _ in range(3)]
        return [days[season] for season in seasons]

    seasons = np.sort(rng.integers(3, size=12)).tolist()
    return {
        "energyratestructure": structure(-0.03, 0.3),
        "energyweekdayschedule": grid(),
        "energyweekendschedule": grid(),
        "demandratestructure": structure(0, 40),
        "demandweekdayschedule": grid(),
        "demandweekendschedule": grid(),
        "flatdemandstructure": structure(0, 30),
        "flatdemandmonths": seasons,
    }


def pysam_months(rate, power_kw):
    """(12, 2): each month's energy and demand charges, and the CPU seconds of the calculation."""
    model = Utilityrate5.new()
    model.ElectricityRates.assign(
        UtilityRateTools.URDBv8_to_ElectricityRates(rate) | {"rate_escalation": [0]}
    )
    model.Lifetime.assign({"analysis_period": 1, "inflation_rate": 0, "system_use_lifetime_output": 0})
    model.SystemOutput.assign({"gen": [0.0] * STEPS, "degradation": [0]})
    model.Load.load = power_kw.tolist()
    began = time.process_time()
    model.execute()
    seconds, found = time.process_time() - began, model.Outputs
    demand = np.add(found.year1_monthly_dc_fixed_without_system, found.year1_monthly_dc_tou_without_system)
    return np.column_stack([found.year1_monthly_ec_charge_without_system, demand]), seconds


def our_months(tariff, power_kw):
    began = time.process_time()
    year = bill(tariff, Calendar(), START, STEP_S, power_kw)
    seconds, months = time.process_time() - began, []
    for period in year.periods:
        steps = power_kw[(period.start - START) // STEP_S : (period.end - START) // STEP_S]
        months.append([bill(tariff, Calendar(), period.start, STEP_S, steps).energy, period.cost.sum()])
    return np.array(months), seconds


def print_times(tariff):
    calendar = Calendar("America/Los_Angeles", "US")
    ahead, month = START + 300 * np.arange(576), np.ones(31 * 288)
    calls = {
        "prices, 576 steps": lambda: prices(tariff, calendar, ahead),
        "demand_rates, 576 steps": lambda: demand_rates(tariff, calendar, ahead),
        "billing_period": lambda: billing_period(tariff, calendar, START),
        "peaks, a month": lambda: peaks(tariff, calendar, START, 300, month),
        "bill, a month": lambda: bill(tariff, calendar, START, 300, month),
    }
    print(f"With {len(tariff.periods)} periods and {len(tariff.demand or ())} demand charges, in CPU time:")
    for name, call in calls.items():
        call()
        began = time.process_time()
        for _ in range(50):
            call()
        print(f"  {name}: {(time.process_time() - began) / 50 * 1e3:.2f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="URDB rates; by default, 100 random ones")
    rng, differences, ratios = np.random.default_rng(0), [], []
    with tempfile.TemporaryDirectory() as folder:
        if not (files := parser.parse_args().files):
            files = [Path(folder, f"{number}.json") for number in range(100)]
            for file in files:
                file.write_text(json.dumps(random_rate(rng)))
        for file in files:
            tariff, power_kw = Tariff.model_validate({"urdb": file}), rng.gamma(8, 50, STEPS)
            rate = json.loads(file.read_bytes())
            theirs, their_s = pysam_months(rate.get("items", [rate])[0], power_kw)
            ours, our_s = our_months(tariff, power_kw)
            differences.append(np.abs(ours - theirs).max() / np.abs(theirs).max())
            ratios.append(our_s / their_s)
    print(f"{len(files)} rates; a month's energy or demand charge differs by at most {max(differences):.0e}")
    print(f"A year's bill takes {np.median(ratios):.2f} times as long as PySAM's")
    print_times(tariff)
    sys.exit(int(max(differences) > TOLERANCE))


if __name__ == "__main__":
    main()
