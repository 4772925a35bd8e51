"""A loopback server that answers as Open-Meteo documents, or in a way that a test gives it."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

VARIABLES = {
    "temperature_2m": ("°C", 25),
    "relative_humidity_2m": ("%", 60),
    "shortwave_radiation": ("W/m²", 400),
    "pm2_5": ("μg/m³", 35),
}


class WeatherServer:
    """`answer` is None for a forecast, or (status, headers, body), or a function of the handler."""

    def __init__(self, start, tls=None):
        self.start, self.answer, self.requests, self.closing = start, None, [], threading.Event()
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                owner.requests.append(query := dict(parse_qsl(urlsplit(self.path).query)))
                with suppress(OSError):
                    owner._reply(self, query)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}/v1/forecast"

    def _reply(self, handler, query):
        if callable(self.answer):
            return self.answer(handler)
        status, headers, body = self.answer or (200, {}, self._forecast(query))
        handler.send_response(status)
        for name, value in headers.items():
            handler.send_header(name, value)
        handler.end_headers()
        return handler.wfile.write(body)

    def _forecast(self, query):
        names, hours = query["hourly"].split(","), range(24 * int(query["forecast_days"]))
        hourly = {name: [VARIABLES[name][1]] * (len(hours) - 1) + [None] for name in names}
        times = [self.start + 3600 * hour for hour in hours]
        units = {"time": "unixtime"} | {name: VARIABLES[name][0] for name in names}
        return json.dumps({"hourly_units": units, "hourly": {"time": times} | hourly}).encode()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()
