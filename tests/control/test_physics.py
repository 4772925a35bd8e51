"""The estimator, the simulator and the optimiser give the same numbers, since they share their equations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.building import equations
from edge_agent.building.estimator import estimate
from edge_agent.building.parameters import BuildingModel
from edge_agent.building.psychrometrics import humidity_ratio
from edge_agent.building.simulator import Controls, Stage, Thermostat, ZoneLoads, ZoneState, advance
from edge_agent.control.mpc.nominal import at_stage
from edge_agent.control.mpc.programme import Piece, Programme
from edge_agent.control.readings import gather
from edge_agent.control.settings import ControlSettings
from edge_agent.control.system import AirHandler, Chiller, Meter, systems
from edge_agent.core.calendar import Calendar
from edge_agent.core.window import Window
from edge_agent.cycle import ServedSystem, State, cycle
from edge_agent.supervision.state import ControlState

START, STEP_S, DAYS = 1_783_900_800, 900, 4
SIZES = {"hall": 4.0, "platform": 2.0}  # kWh/K of air
COOLING_C = 26.0


def model():
    zones = {
        name: {
            "air_handler": "ahu",
            "chiller": "chiller",
            "heat_source": name,
            "air_kwh_per_k": size,
            "supply_changes": 4,
            "leakage": 0.2,
            "door_leakage": 0,
            "mixing_h": 0,
            "furnishing": 2,
            "envelope_kw_per_k": 0.2 * size,
            "mass_kw_per_k": 2 * size,
            "mass_lag_h": 6,
            "mass_outdoor_share": 0.1,
            "crowd_kw": 0,
            "daily_kw": (16 * size, -4 * size, 0, 0, 0, 0, 0),
            "heating_kw": 50,
            "cooling_kw": 100,
            "coil_c": 12,
            "coil_humidity_ratio": 8,
            "crowd": {"counter": "occupancy", "per_count": 2, "per_entry": 1, "dwell_h": 0.3},
            "tracers": {"co2": {"crowd": 1}, "humidity_ratio": {"crowd": 0.002}},
        }
        for name, size in SIZES.items()
    }
    handler = {"mixes": True, "chiller": "chiller", "heat_source": "hall", "economiser": "enthalpy"}
    return BuildingModel(
        station=None,
        zones=zones,
        air_handlers={"ahu": handler | {"fan_kw": 30, "fan_linear_share": 0.2, "min_flow": 0.2}},
        chillers={"chiller": {"cop": 3, "cop_per_k": 0.02, "cop_per_water_k": 0.02}},
        heat_sources={name: {"efficiency": 3} for name in SIZES},
    )


def system(**tariff):
    zone = ControlSettings(mode="active", air_handler="ahu", meter="main", bands={"open": (20, COOLING_C)})
    handlers = {"ahu": AirHandler(chiller="chiller", supply_range=(12, 20))}
    meters = {"main": Meter(tariff={"per_kwh": 1, "demand": []} | tariff)}
    return systems(
        dict.fromkeys(SIZES, zone), handlers, {"chiller": Chiller(water_range=(6, 12))}, {}, meters
    )["main"]


def history(offset_after_day_2=0.0, ventilation=0.3, supply=14, water=7):
    """What the sensors of a building that is exactly the model would read."""
    building, rows = model(), []
    states = dict.fromkeys(SIZES, ZoneState(COOLING_C, 26.5, 0.0, {"co2": 500.0, "humidity_ratio": 10.0}))
    for step in range(DAYS * 96):
        hour = np.array((step + 0.5) % 96 / 4)
        outdoor, people = 29 - 4 * np.cos(hour / 12 * np.pi), 150 - 100 * np.cos(hour / 12 * np.pi)
        loads = {
            name: ZoneLoads(
                equations.usual_heat_load(zone, hour, 1, 2 * people, 0),
                2 * people,
                {
                    each: equations.tracer_source(tracer, 1, 2 * people)
                    for each, tracer in zone.tracers.items()
                },
                50,
                100,
            )
            for name, zone in building.zones.items()
        }
        stage = Stage(0.25, outdoor, {"co2": 420, "humidity_ratio": humidity_ratio(outdoor, 60)}, loads)
        thermostats = dict.fromkeys(SIZES, Thermostat(20, COOLING_C))
        point = advance(
            building,
            states,
            stage,
            Controls(thermostats, {"ahu": ventilation}, {"ahu": supply}, {"chiller": water}),
        )
        states = point.states
        row = {("weather", "outdoor_temperature"): outdoor, ("weather", "outdoor_humidity"): 60}
        row |= {
            ("ahu", "ventilation"): ventilation,
            ("ahu", "supply_setpoint"): supply,
            ("chiller", "chilled_water_setpoint"): water,
        }
        row |= {("main", "plant_kw"): point.electric_kw, ("main", "power_kw"): point.electric_kw + 80}
        for name, state in states.items():
            air = {
                "temperature": state.temperature + offset_after_day_2 * (step >= 192),
                "co2": state.levels["co2"],
            }
            air |= {"humidity": 100 * humidity_of(state), "occupancy": people}
            row |= {
                (name, key): value
                for key, value in (air | {"heating_setpoint": 20, "cooling_setpoint": COOLING_C}).items()
            }
        rows.append(row)
    places = {}
    for place, channel in rows[0]:
        places.setdefault(place, {})[channel] = np.array([row[place, channel] for row in rows], float)
    return {place: Window(START, STEP_S, len(rows), series) for place, series in places.items()}, states


def humidity_of(state):
    vapour, saturated = state.levels["humidity_ratio"], humidity_ratio(state.temperature)
    return vapour / (622 + vapour) / (saturated / (622 + saturated))


def estimated(readings):
    grid = readings["weather"]
    return estimate(model(), gather(system(), Calendar(), readings, grid.end, grid.steps))


def test_the_estimator_finds_nothing_missing_in_what_the_simulator_made():
    readings, states = history()
    found = estimated(readings)
    for name, state in states.items():
        day = found.series[name].tail(96)
        assert np.abs(day["heat_residual"]).max() < 0.01 * day["heat_load"].mean()
        assert np.abs(day["humidity_ratio_residual"]).max() < 0.05
        np.testing.assert_allclose(day["co2_load"], 2 * readings[name].tail(96)["occupancy"], atol=3)
        assert found.states[name].mass == pytest.approx(state.mass, abs=0.02)
    meter = found.series["main"].tail(96)
    np.testing.assert_allclose(meter["expected_kw"], readings["main"].tail(96)["plant_kw"], rtol=0.01)
    np.testing.assert_allclose(meter["other_kw"], 80)


@pytest.mark.parametrize("offset", [2.5, -2.5])
def test_an_offset_that_appears_later_is_learnt_and_does_not_run_the_plant_harder(offset):
    readings, _ = history(offset)
    assert estimated(readings).series["hall"]["offset"][-1] == pytest.approx(offset, abs=0.4)
    zones = settled(readings).decision.zones.values()
    assert min(zone.command.cooling_setpoint for zone in zones) > COOLING_C - 1


def test_a_zone_that_is_cooled_by_the_fan_of_another_shows_no_offset():
    """At night the platform calls for the fan, and the hall's box passes its minimum of 14 °C air."""
    building = model()
    hall = building.zones["hall"].model_copy(update={"daily_kw": (0,) * 7, "mass_lag_h": 200})
    building = building.model_copy(update={"zones": {**building.zones, "hall": hall}})
    readings, _ = history(ventilation=0.0)
    night = np.arange(DAYS * 96) >= DAYS * 96 - 16
    readings["hall"].series["temperature"][night] = COOLING_C - 3
    grid = readings["weather"]
    found = estimate(building, gather(system(), Calendar(), readings, grid.end, grid.steps))
    assert np.abs(found.series["hall"]["offset"][night]).max() < 0.3


def settled(readings, **tariff):
    """The outcome once the nominal trajectory has stopped moving."""
    served, state = ServedSystem(system(**tariff), Calendar(), STEP_S, model=model()), State()
    for _ in range(12):
        outcome = cycle(served, state, readings, readings["weather"].end)
        state = outcome.state
    return outcome


def test_a_zone_is_not_cooled_further_until_its_supply_air_has_come_down():
    readings, tariff = history()[0], {"per_kwh": [0.1] + [3] * 23}
    served = ServedSystem(system(**tariff), Calendar(), STEP_S, model=model())
    planned = State(ControlState(plant=settled(readings, **tariff).state.control.plant))

    def first_move(supply):
        readings["ahu"].series["supply_setpoint"][-1] = supply
        plan = cycle(served, planned, readings, readings["weather"].end).decision.optimised.plan
        assert plan.resets["ahu"][0] < 16
        return plan.zones["hall"][0].cooling_setpoint - COOLING_C

    assert first_move(14) < -0.5 and first_move(20) == 0


def test_the_simulator_does_what_the_optimiser_planned():
    optimised = settled(history()[0], per_kwh=[0.4] * 6 + [1.5] * 18).decision.optimised
    inputs, solution, nominal = optimised.inputs, optimised.solution, optimised.state.warm_start.inputs
    assert solution.zones["hall"].state.temperature.min() < COOLING_C - 1, "nothing is stored"
    thermostats = {
        name: Thermostat(
            np.full(zone.cooling_kw.size, 20),
            zone.state.temperature,
            0 * zone.cooling_kw,
            0 * zone.cooling_kw,
        )
        for name, zone in solution.zones.items()
    }
    resets = {"ahu": np.array(nominal["supply_c ahu"])}, {"chiller": np.array(nominal["water_c chiller"])}
    controls, states, power = Controls(thermostats, solution.ventilation, *resets), inputs.states, []
    for stage in range(inputs.horizon.cuts.size):
        point = advance(
            inputs.model, states, at_stage(inputs.disturbances.stages, stage), at_stage(controls, stage)
        )
        states = point.states
        power.append(point.electric_kw)
        for name, state in states.items():
            planned = solution.zones[name].state
            assert state.mass == pytest.approx(planned.mass[stage], abs=0.1)
            assert state.levels["co2"] == pytest.approx(planned.levels["co2"][stage], abs=25)
    assert np.array(power) @ inputs.horizon.hours == pytest.approx(
        solution.electric_kw @ inputs.horizon.hours, rel=0.03
    )


def test_a_demand_charge_lowers_the_planned_peak_and_a_silent_tariff_does_not_raise_it():
    readings, cheap_night = history(ventilation=0.2, supply=16, water=12)[0], [0.1] * 14 + [3.0] * 10
    peaks = {
        name: settled(
            readings, per_kwh=cheap_night, demand=demand
        ).decision.optimised.solution.electric_kw.max()
        for name, demand in (("none", []), ("silent", None), ("charged", [{"per_kw": 500}]))
    }
    under_the_rule = readings["main"].tail(96)["plant_kw"].max()
    assert max(peaks["silent"], peaks["charged"]) <= under_the_rule < peaks["none"]


def test_the_same_inputs_give_the_same_plan():
    readings = history()[0]
    first, second = (settled(readings).decision for _ in range(2))
    assert first.plant == second.plant
    for name, zone in first.zones.items():
        assert (zone.plan, zone.command) == (second.zones[name].plan, second.zones[name].command)


@given(st.lists(st.floats(0.5, 5), min_size=6, max_size=6), st.floats(-1, 1), st.floats(-1, 1))
def test_a_tangent_agrees_with_a_small_step(values, dx, dy):
    def curve(x, y):
        return np.exp(-x / y) * np.sqrt(x) + 2 / (1 + x * y) - np.maximum(x, 0.25) * y

    x, y, step = np.array(values[:3]), np.array(values[3:]), 1e-5
    programme = Programme(3)
    moved = [programme.variable(at, Piece(at + step * by, at + step * by)) for at, by in ((x, dx), (y, dy))]
    programme.require(moved[0], -np.inf, 10)
    programme.solve()
    np.testing.assert_allclose(programme.value(curve(*moved)), curve(x + step * dx, y + step * dy), atol=1e-8)
