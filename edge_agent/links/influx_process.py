"""Writing to InfluxDB from a short-lived process.

influxdb-client takes 16 MB, and the daemon needs it for a moment in each step. So a child process does the
writing, and ends when there is nothing left to write. The two talk through the child's standard input and
output: one batch of lines and one answer at a time. If the daemon dies, the child sees the end of its input
and ends too.
"""

import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace
from typing import TYPE_CHECKING

from edge_agent.core.errors import UserError
from edge_agent.links.influx import Influx, InfluxError, Refused
from edge_agent.links.tls import tls_context

if TYPE_CHECKING:
    from edge_agent.config import InfluxConfig


class InfluxProcess:
    """A `Writer` that starts its child for a write, and ends it at rest."""

    def __init__(self, config: "InfluxConfig") -> None:
        tls_context(config)  # a certificate that does not load is a mistake in the config
        self._settings = SimpleNamespace(**vars(config), tls=config.tls)  # so the child needs no pydantic
        self._child: subprocess.Popen[bytes] | None = None

    def write(self, lines: bytes, refused: Refused) -> None:
        try:
            if not self._child:
                command = [sys.executable, "-P", "-m", __name__]
                self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert self._child.stdin and self._child.stdout
            pickle.dump((self._settings, lines), self._child.stdin)
            self._child.stdin.flush()
            answer = pickle.load(self._child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            self.rest()
            cause = f"the process that writes to it failed ({error!r}); check the log and the free memory"
            raise InfluxError(f"{self._settings.url}: {cause}") from None
        if isinstance(answer, InfluxError):
            raise answer
        refused.count += answer.count
        refused.lines += answer.lines

    def rest(self) -> None:
        if child := self._child:
            self._child = None
            with suppress(BrokenPipeError), child:
                child.kill()


def _serve() -> None:
    # A stop reaches every process of the service, and the daemon still has its last points to write.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    # The client loads numpy if it can, which nothing here needs.
    sys.modules["numpy"] = None  # type: ignore[assignment]
    influx = None
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # the daemon is gone
        while True:
            settings, lines = pickle.load(sys.stdin.buffer)
            refused, failure = Refused(), None
            try:
                influx = influx or Influx(settings)
                influx.write(lines, refused)
            except UserError as error:
                failure = error if isinstance(error, InfluxError) else InfluxError(f"{settings.url}: {error}")
            pickle.dump(failure or refused, sys.stdout.buffer)
            sys.stdout.flush()


if __name__ == "__main__":
    _serve()
