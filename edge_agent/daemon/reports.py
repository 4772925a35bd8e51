"""A cycle's outcome as each place's report: its status, its plan and its command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from edge_agent.control.mpc.consequences import PlannedPower
from edge_agent.control.setpoint import Setpoint
from edge_agent.core.alarms import Alarm
from edge_agent.core.channels import READ_BACK
from edge_agent.core.times import iso
from edge_agent.cycle import Outcome, ServedSystem
from edge_agent.daemon.history import History
from edge_agent.daemon.places import MEASURING, Command, Report
from edge_agent.messages import (
    DECIMALS,
    VALID_STEPS,
    MeterPlanMessage,
    PlaceStatus,
    PlanMessage,
    PlantPlanMessage,
    PlantSetpoints,
    Setpoints,
)
from edge_agent.supervision.modes import Mode


@dataclass(frozen=True)
class Reports:
    served: ServedSystem
    outcome: Outcome
    issued_at: int
    cycle_ms: float

    def of(self, place: str, history: History | None, alarms: Sequence[Alarm], inhibited: bool) -> Report:
        status = PlaceStatus(
            mode=MEASURING,
            issued_at=iso(self.issued_at),
            planner=self.outcome.decision.planner,
            building_model=self._building_model,
            cycle_ms=round(self.cycle_ms, 1),
            data_age_s=history.ages if history else {},
            drops=dict(history.drops) if history else {},
        ).with_alarms(alarms)
        if place in self.outcome.decision.zones:
            return self._of_zone(place, status, inhibited)
        if place in self.outcome.decision.plant:
            return self._of_plant(place, status, inhibited)
        if place == self.served.system.name:
            return self._of_meter(place, status)
        return Report(place, self.issued_at, status)

    @property
    def _building_model(self) -> str | None:
        model = self.served.usable_model
        return model.version if model else None

    def _heading(self, mode: Mode, inhibited: bool) -> dict[str, Any]:
        """What every plan begins with."""
        decision = self.outcome.decision
        return {
            "issued_at": iso(self.issued_at),
            "valid_until": iso(self.issued_at + VALID_STEPS * self.served.step_s),
            "mode": "shadow" if mode is Mode.SHADOW else "active",
            "inhibited": inhibited,
            "planner": decision.planner,
            "building_model": self._building_model,
            "weather": decision.optimised.inputs.disturbances.sources if decision.optimised else {},
        }

    def _of_zone(self, name: str, status: PlaceStatus, inhibited: bool) -> Report:
        forecast, decision = self.outcome.forecasts[name], self.outcome.decision.zones[name]
        scores = self.outcome.state.calibrators[name].health()
        made_by = {"source": forecast.source, "model": forecast.model}
        times = [iso(time) for time in forecast.times]
        plan = PlanMessage.model_validate(
            {
                **self._heading(decision.mode, inhibited),
                **made_by,
                "setpoints": [
                    {"time": time, **_values_of(setpoint), "reason": setpoint.reason}
                    for time, setpoint in zip(times, decision.plan, strict=True)
                ],
                **self._forecasts(name, times),
            }
        )
        known_scores = self._scores(name, scores)
        status = status.model_copy(
            update={"mode": decision.mode.value, "reason": decision.reason, "scores": known_scores, **made_by}
        )
        first = decision.command
        command = Command(Setpoints(**_values_of(first)), first.reason) if first else None
        return Report(name, self.issued_at, status, plan.encode(), command)

    def _of_meter(self, name: str, status: PlaceStatus) -> Report:
        shadow = all(zone.mode is Mode.SHADOW for zone in self.outcome.decision.zones.values())
        times = list(map(iso, next(iter(self.outcome.forecasts.values())).times))
        heading = self._heading(Mode.SHADOW if shadow else Mode.ACTIVE, inhibited=False)
        plan = MeterPlanMessage.model_validate(heading | self._forecasts(name, times))
        status = status.model_copy(update={"scores": self._scores(name, {})})
        return Report(name, self.issued_at, status, plan.encode())

    def _forecasts(self, place: str, times: Sequence[str]) -> dict[str, Any]:
        forecast, power = self.outcome.forecasts.get(place), self.outcome.power
        return {
            "forecasts": {
                channel: [
                    {"time": time, "p10": p10, "p50": p50, "p90": p90}
                    for time, (p10, p50, p90) in zip(times, band.round(DECIMALS).tolist(), strict=True)
                ]
                for channel, band in (forecast.bands if forecast else {}).items()
            },
            "given": forecast.given if forecast else {},
            "power": _power_plan(power) if power and place == self.served.system.name else None,
        }

    def _scores(self, place: str, own: Mapping[str, float]) -> dict[str, float]:
        """A channel that follows the set-points is scored as it is published."""
        combiner, forecast = self.outcome.state.combiner, self.outcome.forecasts.get(place)
        scores = {**own, **(combiner.health(place, forecast.given) if combiner and forecast else {})}
        return {key: round(score, 4) for key, score in scores.items() if score == score}

    def _of_plant(self, name: str, status: PlaceStatus, inhibited: bool) -> Report:
        decision, step_s = self.outcome.decision.plant[name], self.served.step_s
        steps = [
            {"time": iso(self.issued_at + index * step_s), **step} for index, step in enumerate(decision.plan)
        ]
        plan = PlantPlanMessage.model_validate(self._heading(decision.mode, inhibited) | {"setpoints": steps})
        status = status.model_copy(update={"mode": decision.mode.value, "reason": decision.reason})
        command = Command(PlantSetpoints(**decision.command), decision.reason) if decision.command else None
        return Report(name, self.issued_at, status, plan.encode(), command)


def _power_plan(power: PlannedPower) -> dict[str, Any]:
    hours = [{"time": iso(time), **values} for time, values in power.by_hour(DECIMALS).items()]
    return {"cost": round(power.cost, DECIMALS), "peak_kw": round(power.peak_kw, DECIMALS), "hours": hours}


def _values_of(setpoint: Setpoint) -> dict[str, float]:
    return {name: getattr(setpoint, name) for name in READ_BACK}
