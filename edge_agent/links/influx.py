"""InfluxDB 1.x, 2.x and 3.x, through the `/write` and `/query` paths that all of them serve.

The client library is imported only where it is used, since the daemon leaves that to influx_process.py.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from edge_agent.core.errors import UserError
from edge_agent.core.secrets import secret
from edge_agent.links.tls import tls_context

if TYPE_CHECKING:
    from influxdb_client.rest import ApiException

    from edge_agent.config import InfluxConfig

TIMEOUT_MS = 30_000
_CREDENTIALS = "the credentials were refused; check influxdb.username and EDGE_INFLUXDB_TOKEN"
_EMPTY_WRITE = "incoming write was empty"  # one of the answers that 3.x gives as plain text
# The second wording is that of 1.12 and 2.7.12.
_EXPIRED = re.compile(r"beyond retention policy dropped=(\d+)|dropped (\d+) points outside retention policy")
_REMEDIES = {
    401: _CREDENTIALS,
    403: _CREDENTIALS,
    404: "the database was not found; create it, or correct influxdb.bucket",
}


class InfluxError(UserError):
    """InfluxDB cannot be used now. Points stay in the outbox."""

    def __init__(self, message: str, status: int = 0, verdict: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.verdict = verdict  # InfluxDB's own words, as against a proxy's error page

    @property
    def spans_too_long(self) -> bool:
        """InfluxDB 3 Core lets a query read only so many files, which hold about three days."""
        return "parquet files" in str(self).lower()


@dataclass
class Refused:
    """The points of a write that InfluxDB will never take."""

    count: int = 0
    lines: list[tuple[str, bytes]] = field(default_factory=list)  # each with its cause


class Writer(Protocol):
    def write(self, lines: bytes, refused: Refused) -> None:
        """Write lines with times in ms. Each ends stored or in `refused`, unless this raises InfluxError."""

    def rest(self) -> None:
        """Free what is needed only while writing. The next write takes it up again."""


class Influx:
    """A `Writer` in this process, which can also read."""

    def __init__(self, config: "InfluxConfig", timeout_ms: int = TIMEOUT_MS) -> None:
        from influxdb_client import InfluxDBClient

        self._config, self._token = config, secret("influxdb-token")
        self._client = InfluxDBClient(
            config.url,
            token=f"{config.username or 'token'}:{self._token}" if self._token else None,
            auth_basic=bool(self._token),
            timeout=timeout_ms,
            ssl_context=tls_context(config),
        )

    def write(self, lines: bytes, refused: Refused) -> None:
        try:
            self._send(lines)
        except InfluxError as error:
            if error.status != 413 and not (error.status in (400, 422) and error.verdict):
                raise
            self._salvage(lines.split(b"\n"), error.verdict or "too large", refused)

    def rest(self) -> None:
        self._client.api_client.rest_client.pool_manager.clear()  # closes the idle connections

    def probe(self) -> None:
        """Raise unless writes would be taken. It sends no point, which 2.x and 3.x call a bad request."""
        try:
            self._send(b"\n")
        except InfluxError as error:
            if not (error.status == 400 and error.verdict):
                raise

    def _send(self, lines: bytes) -> None:
        # InfluxDB answers a good write with no body, unlike a login page in front of it.
        if self._call("/write", {"precision": "ms"}, lines, {"Content-Type": "text/plain; charset=utf-8"}):
            raise self._not_influx()

    def _not_influx(self) -> InfluxError:
        return InfluxError(f"{self._config.url} did not answer as InfluxDB does; check influxdb.url")

    def _salvage(self, lines: list[bytes], verdict: str, refused: Refused) -> None:
        if "partial write" in verdict and (expired := _EXPIRED.findall(verdict)):
            refused.count += sum(int(old or new) for old, new in expired)  # the rest were stored
        elif len(lines) == 1:
            refused.count += 1
            refused.lines.append((verdict, lines[0]))
        else:
            # Writing a point again is harmless, so halving finds the bad ones on every version.
            self.write(b"\n".join(lines[: len(lines) // 2]), refused)
            self.write(b"\n".join(lines[len(lines) // 2 :]), refused)

    def query(self, text: str, params: Mapping[str, str] | None = None) -> list[dict[str, Any]]:
        """Rows of one InfluxQL statement. Times are Unix seconds.

        Its `$name` parameters are texts, since 3.x takes no bound number as a time.
        """
        query = {"q": text, "epoch": "s", "params": json.dumps(params or {})}
        try:
            [result] = json.loads(self._call("/query", query, None, {}))["results"]
        except (ValueError, KeyError, TypeError):
            raise self._not_influx() from None
        if "error" in result:
            missing = "not found" in result["error"]
            raise InfluxError(f"{self._config.url}: {_REMEDIES[404] if missing else result['error']}")
        return [
            series.get("tags", {}) | dict(zip(series["columns"], row, strict=True))
            for series in result.get("series", [])
            for row in series.get("values", [])
        ]

    def _call(self, path: str, query: dict[str, str], body: bytes | None, headers: dict[str, str]) -> bytes:
        from influxdb_client.rest import ApiException
        from urllib3.exceptions import HTTPError

        try:
            response = self._client.api_client.call_api(
                path,
                "GET" if body is None else "POST",
                query_params=list((query | {"db": self._config.bucket}).items()),
                header_params=headers,
                body=body,
                # Documented options; the client marks them so to keep them apart from API parameters.
                _preload_content=False,
                _return_http_data_only=True,
            )
            return bytes(response.data)
        except ApiException as error:
            raise self._explained(error) from None
        except (HTTPError, OSError) as error:
            cause = re.sub(r"^\w+Connection\w*\(.*?\): |<.*?>:? ?", "", str(error))
            raise InfluxError(f"{self._config.url}: {cause}; check influxdb.url and that it runs") from None

    def _explained(self, error: "ApiException") -> InfluxError:
        if not error.status:
            cause = " ".join(str(error.reason).split())
            return InfluxError(f"{self._config.url}: {cause}; check influxdb.url and influxdb.ca_file")
        verdict: str | None
        try:
            answer = json.loads(error.body)
            verdict = " ".join(str(answer.get("error") or answer["message"]).split())[:300]
        except (ValueError, KeyError, TypeError, AttributeError):
            verdict = _EMPTY_WRITE if _EMPTY_WRITE in str(error.body) else None
        if verdict and self._token:
            verdict = verdict.replace(self._token, "***")
        cause = _REMEDIES.get(error.status) or verdict or "this is not InfluxDB's answer; check influxdb.url"
        return InfluxError(f"{self._config.url}: status {error.status}: {cause}", error.status, verdict)
