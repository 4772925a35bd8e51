"""A trial's schedule for the station's staff: who runs the plant, and when that changes."""

from collections.abc import Iterator
from itertools import groupby

from edge_agent.config import Config
from edge_agent.core.calendar import DAY_S
from edge_agent.core.errors import UserError
from edge_agent.core.times import local_text
from edge_agent.storage.trials import read_trials


def schedule(config: Config, now: int, weeks: int) -> Iterator[str]:
    """From the trial's start to `weeks` after now, a line for each stretch between two switches."""
    if not (trials := read_trials(config.station.state_dir).trials):
        raise UserError(
            'no trial has been drawn; give the zones mode = "trial", and let the agent run a cycle'
        )
    trial, systems = trials[-1], [name for name, each in config.systems.items() if each.is_on_trial]
    drawn = f"The schedule was drawn on {local_text(trial.drawn_at, trial.timezone)}."
    yield f"{drawn} On trial now: {', '.join(systems) or 'no system'}."
    days = trial.days(trial.drawn_at, now + weeks * 7 * DAY_S)
    for is_agents, stretch in groupby(days, lambda day: day.is_agents):
        start = max(next(stretch).start, trial.drawn_at)
        end = trial.next_switch(start)
        span = " to ".join(local_text(time, trial.timezone) for time in (start, end))
        yield f"{span}  {'the agent' if is_agents else 'local control'}{'  (now)' * (start <= now < end)}"
