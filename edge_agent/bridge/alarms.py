"""The bridge's alarms. Each is logged when it starts and when it ends, and stands in the status between."""

import logging
import math
import time
from collections.abc import Hashable

from edge_agent.bridge.link import Mistake, PointFault
from edge_agent.bridge.points import Point
from edge_agent.core.alarms import Alarm, AlarmKind, Severity

QUIET_S = 600  # an alarm that comes and goes is logged once in this time
log = logging.getLogger(__name__)


class Alarms:
    def __init__(self) -> None:
        self._standing: dict[Hashable, dict[AlarmKind, Alarm]] = {}
        self._logged_at: dict[tuple[Hashable, AlarmKind], float] = {}
        self._logged: set[tuple[Hashable, AlarmKind]] = set()  # of those that stand
        self.changed = False

    def all(self) -> list[Alarm]:
        return [alarm for alarms in self._standing.values() for alarm in alarms.values()]

    def stop_writes(self) -> bool:
        kinds = (AlarmKind.WRITE_FAILED, AlarmKind.WRITE_BUDGET_SPENT, AlarmKind.ENABLE_BLOCKED)
        return any(alarm.kind in kinds for alarm in self.all())

    def set(self, subject: Hashable, kind: AlarmKind, message: str | None) -> None:
        """The alarm stands if there is a message, which ends with its remedy, and ends if there is none."""
        before, key = self._standing.get(subject, {}).get(kind), (subject, kind)
        if message is None:
            if before:
                del self._standing[subject][kind]
                self.changed = True
                if key in self._logged:
                    self._logged.remove(key)
                    log.info("%s: the %s alarm has ended", subject, kind)
            return
        evidence, _, remedy = f"{subject}: {message}".partition("; ")
        place = subject.place if isinstance(subject, Point) else ""
        severity = Severity.NOTICE if kind == AlarmKind.POINT_OVERRIDDEN else Severity.FAULT
        alarm = Alarm(kind, place, severity, before.since if before else int(time.time()), evidence, remedy)
        self._standing.setdefault(subject, {})[kind] = alarm
        self.changed |= before is None
        if key not in self._logged and time.monotonic() - self._logged_at.get(key, -math.inf) > QUIET_S:
            self._logged.add(key)
            self._logged_at[key] = time.monotonic()
            log.warning("%s", alarm)

    def set_fault(self, point: Point, fault: PointFault | None) -> None:
        is_mistake = isinstance(fault, Mistake)
        self.set(point, AlarmKind.POINT_MISCONFIGURED, str(fault) if is_mistake else None)
        self.set(point, AlarmKind.POINT_MISSING, str(fault) if fault and not is_mistake else None)
