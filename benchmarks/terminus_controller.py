"""Plays the real daemon against the terminus: `terminus_controller.py [OPTIONS] SITE_FOLDER`.

It does what an engineer would. It writes a config from site.json, lets the daemon store the history in
shadow mode, runs `edge-train identify` and `fit`, and restarts the daemon with its zones active. Each reading
and outlook then goes in as an MQTT message, and the answer is what the daemon published.
"""

import argparse
import csv
import json
import logging
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import closing, nullcontext, redirect_stdout
from datetime import date, datetime
from itertools import chain, groupby
from pathlib import Path

from edge_agent.config import load_config
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import AIR
from edge_agent.core.errors import HistoryError
from edge_agent.daemon.cycles import MAX_DELAY_S
from edge_agent.forecasting.forecast import QUANTILES
from edge_agent.messages import place_topic, status_topic
from training.forecasting.commands import fit
from training.identification.commands import identify
from training.retraining.building_round import retrain_building
from training.retraining.round import Round, SystemTarget
from training.savings.commands import savings
from training.simulation.rig import Rig

STATION, METER, CHILLER, HEAT, GATES = "terminus", "station", "chiller", "heat", "gates"
SUPPLY_RANGE, WATER_RANGE = [12, 24], [6, 14]  # what the plant's points accept
SCORED_MONTH_DAYS = 30.4  # the scorer prorates a demand charge by the scored days' share of this
FALLBACK_PER_KWH = 0.1  # on a day-ahead tariff, where no price is published yet
LEAD_STEPS, READINGS_A_MESSAGE = 12, 72
MEMORY = Path("/dev/shm")


def tariff_of(site):
    given, billed = site["tariff"], [moment[:10] for moment in site["billing_period"]]
    share = (date.fromisoformat(billed[1]) - date.fromisoformat(billed[0])).days / SCORED_MONTH_DAYS
    demand = [
        {"per_kw": price * share, "hours": [f"{hour}:00-{hour + 1}:00" for hour in hours]}
        for price, hours in given["demand"]
    ]
    tariff = {"demand": demand, "billing_dates": billed, "fuel_per_kwh": given["fuel_per_kwh"]}
    if not (prices := given["per_kwh_by_half_hour"]):
        return tariff | {"per_kwh": FALLBACK_PER_KWH, "day_ahead": {"topic": "feeds/prices"}}
    periods = []
    for price, run in groupby(range(48), prices.__getitem__):
        halves = list(run)
        span = "-".join(f"{half // 2}:{half % 2 * 30:02}" for half in (halves[0], halves[-1] + 1))
        periods.append({"hours": [span], "per_kwh": price})
    return tariff | {"per_kwh": prices[0], "periods": periods}


def config_of(site, mode, optimiser):
    """Its tables, by their headings."""

    def sensors(*topics):
        return {"sensors": [{"topic": f"sensors/{topic}"} for topic in topics]}

    heating, (opens, closes) = site["heating"], site["open_hours"]
    tables = {
        "station": {
            "name": STATION,
            "timezone": site["timezone"],
            "step_seconds": site.get("cycle_s") or site["step_s"],
        },
        "mqtt": {"url": "mqtt://127.0.0.1"},  # the rig stands in for it
        "weather": {"topic": "feeds/weather", **sensors("weather")},
        f"meters.{METER}": {"tariff": tariff_of(site), **sensors(METER)},
        f"chillers.{CHILLER}": {**site["chiller"], "water_range": WATER_RANGE, **sensors(CHILLER)},
        f"heat_sources.{HEAT}": {"kind": heating["source"], "efficiency": heating["efficiency"]},
    }
    for name, handler in site["air_handlers"].items():
        tables[f"air_handlers.{name}"] = {
            **handler,
            "chiller": CHILLER,
            "supply_range": SUPPLY_RANGE,
            **sensors(name),
        }
    for name, zone in site["zones"].items():
        tables[f"zones.{name}"] = {
            "mode": mode,
            "optimiser": optimiser,
            "bundle": f"models/{name}",
            "air_handler": zone["air_handler"],
            "heat_source": HEAT,
            "meter": METER,
            "hours": {"daily": [f"{opens}:00-{closes}:00"]},
            "bands": {"open": site["open_band_c"], "closed": site["closed_band_c"]},
            "limits": {
                "co2_ppm": site["co2_limit_ppm"],
                "pm25": site["pm25_limit"],
                "dew_point_c": site["dew_point_limit_c"],
                "min_ventilation": site["min_ventilation"],
            },
            "plant": {
                "volume_m3": zone["volume_m3"],
                "airflow_m3s": zone["supply_m3s"],
                "heating_kw": zone["heating_kw"],
                "emitter": heating["emitter"],
            },
            **sensors(name, GATES),
        }
    return tables


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + " }"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def configured(path, tables):
    lines = (
        line
        for name, keys in tables.items()
        for line in (f"\n[{name}]", *(f"{key} = {toml(value)}" for key, value in keys.items()))
    )
    path.write_text("\n".join(lines) + "\n")
    return load_config(path)


def device_and_channel(point):
    if "." in point:
        return point.split(".")
    if point.startswith("outdoor_"):
        return "weather", point
    others = {
        "passengers": (GATES, point),
        "chilled_water_setpoint": (CHILLER, point),
        "station_kw": (METER, "power_kw"),
    }
    return others.get(point, (METER, point))


def unix(stamp):
    return int(datetime.fromisoformat(stamp).timestamp())


def report(rig, rows, step_s):
    """At the end of the last row's step, each device sends its readings of these steps."""
    rig.clock.advance_to(unix(rows[-1]["time"]) + step_s - 1)
    messages = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        for point, value in row.items():
            if point not in ("time", "outlook") and value not in (None, ""):
                device, channel = device_and_channel(point)
                messages[device][row["time"]][channel] = float(value)
    for device, readings in messages.items():
        payload = [{"time": stamp, **values} for stamp, values in readings.items()]
        rig.deliver(f"sensors/{device}", json.dumps(payload).encode())
    if outlook := rows[-1].get("outlook"):
        times = {"start": outlook["from"], "step_s": 3_600}
        rig.deliver(
            "feeds/weather",
            times | {name: outlook[name] for name in ("temperature", "humidity", "irradiance")},
        )
        if "per_kwh" in outlook:
            rig.deliver("feeds/prices", times | {"per_kwh": outlook["per_kwh"]})


def run_cycle(rig, boundary):
    rig.clock.advance_to(boundary + MAX_DELAY_S)
    rig.published.clear()
    rig.commands.clear()
    rig.tick()


def answer(rig, has_forecast=True):
    """From what the last cycle published."""

    def published(topic):
        return json.loads(rig.published.get(topic, b"{}"))

    points, forecast, config = {}, {}, rig.config
    for place in (*config.zones, *config.air_handlers, CHILLER):
        setpoints = published(place_topic(STATION, place, "command")).get("setpoints") or {}
        if place in config.zones:  # whose air handler takes the ventilation
            setpoints.pop("ventilation", None)
        points |= {
            name if place == CHILLER else f"{place}.{name}": value for name, value in setpoints.items()
        }
    for zone in config.zones:
        for channel, steps in published(place_topic(STATION, zone, "plan")).get("forecasts", {}).items():
            if has_forecast and channel in AIR:
                forecast[f"{zone}.{channel}"] = [steps[LEAD_STEPS - 1][name] for name in QUANTILES]
    if has_forecast and (
        steps := published(place_topic(STATION, METER, "plan")).get("forecasts", {}).get("power_kw")
    ):
        forecast["station_kw"] = [steps[LEAD_STEPS - 1][name] for name in QUANTILES]
    status = published(status_topic(STATION))
    holders = [status, *status["zones"].values(), *status["plant"].values()]
    alarms = [
        f"{each['kind']} {each['place']}".strip() for holder in holders for each in holder["alarm_details"]
    ]
    return points | {"alarms": alarms, "forecast": forecast}


def commission(path, site, folder, start, arguments):
    """Store the steps before `start` in shadow mode, and train on them."""
    with (folder / "history.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if unix(row["time"]) < start]
    with closing(
        Rig(configured(path, config_of(site, "shadow", optimiser=False)), unix(rows[0]["time"]))
    ) as rig:
        for first in range(0, len(rows), READINGS_A_MESSAGE):
            report(rig, rows[first : first + READINGS_A_MESSAGE], site["step_s"])
        run_cycle(rig, start)
    with redirect_stdout(sys.stderr):
        try:
            identify(config=path)
        except HistoryError as error:
            print(error)
        for name in () if arguments.no_forecasts else site["zones"]:
            fit(out=path.parent / "models" / name, config=path, zone=name, effort=arguments.effort)


def serve(rig, readings, step_s, retrain_s):
    config, planners = rig.config, Counter()
    trained_at, cycles_s, standing = rig.clock.now(), 0.0, {}
    for reading in readings:
        boundary = unix(reading["time"]) + step_s
        if retrain_s and boundary - trained_at >= retrain_s:
            trained_at, target = boundary, SystemTarget(config, config.systems[METER])
            outcome = retrain_building(target, Round(boundary), run=lambda work, job: work(job))
            print(f"{reading['time']} {target.label}:", *outcome, file=sys.stderr)
        report(rig, [reading], step_s)
        if boundary % config.station.step_seconds == 0:
            began = time.process_time()
            run_cycle(rig, boundary)
            cycles_s += time.process_time() - began
            planners[rig.reports[METER].status.planner] += 1
            standing = answer(rig, has_forecast=config.station.step_seconds == step_s)
        print(json.dumps(standing), flush=True)
    print(
        f"cycles by planner: {dict(planners)}; {1000 * cycles_s / planners.total():.0f} CPU ms each",
        file=sys.stderr,
    )


def listen(rig, readings, step_s):
    """The station stays under its own control. One cycle at the end stores the steps and the prices."""
    for reading in readings:
        report(rig, [reading], step_s)
        print("{}", flush=True)
    run_cycle(rig, unix(reading["time"]) + step_s)


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("--effort", type=float, default=1.0, help="of the forecast bundles' training")
    parser.add_argument(
        "--no-forecasts", action="store_true", help="train no bundles, so a baseline forecasts"
    )
    parser.add_argument("--no-optimiser", action="store_true", help="leave the planning to the rule")
    parser.add_argument("--retrain-days", type=float, default=7, help="between building models; 0 is never")
    parser.add_argument("--cycle-s", type=int, help="a longer step than the station's, for a cheaper run")
    parser.add_argument("--keep", type=Path, help="a new folder for the config, the store and the models")
    parser.set_defaults(mode="active")
    for mode, meaning in {
        "trial": "alternate with local control",
        "shadow": "only store the readings",
    }.items():
        parser.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode, help=meaning)
    parser.add_argument("--seed", type=int, default=0, help="of the trial's schedule")
    parser.add_argument("--report", type=Path, help="write the savings report here at the end")
    arguments = parser.parse_args(words)
    if arguments.report and arguments.mode == "active":
        parser.error("--report needs --trial, or --shadow for an estimate")
    logging.basicConfig(format="%(levelname)s %(message)s")
    site = json.loads((arguments.site / "site.json").read_text()) | {"cycle_s": arguments.cycle_s}
    first = json.loads(sys.stdin.readline())
    scratch = (
        nullcontext(arguments.keep)
        if arguments.keep
        else tempfile.TemporaryDirectory(dir=MEMORY if MEMORY.is_dir() else None)
    )
    with scratch as folder:
        path, start = Path(folder, "station.toml"), unix(first["time"])
        path.parent.mkdir(parents=True, exist_ok=not arguments.keep)
        commission(path, site, arguments.site, start, arguments)
        tables = config_of(site, arguments.mode, not arguments.no_optimiser)
        config = configured(path, tables | {"trial": {"seed": arguments.seed}})
        readings = chain([first], map(json.loads, sys.stdin))
        with closing(Rig(config, start + MAX_DELAY_S)) as rig:
            if arguments.mode == "shadow":
                listen(rig, readings, site["step_s"])
            else:
                serve(rig, readings, site["step_s"], arguments.retrain_days * DAY_S)
        if arguments.report:
            with redirect_stdout(sys.stderr):
                savings(
                    config=path, first=datetime.fromisoformat(site["billing_period"][0]), out=arguments.report
                )


if __name__ == "__main__":
    main()
