"""A payload of each make that has a preset, and of each format: entry, payload, values, stamp."""

import json

T = 1_790_000_000
ISO, LOCAL = "2026-09-21T14:13:20.000000042Z", "2026-09-21T22:13:20"
AIR = {"temperature": 21.5, "humidity": 40.0}


def case(entry, payload, values, stamp=None):
    entry = {"preset": entry} if isinstance(entry, str | list) else entry
    return entry, payload if isinstance(payload, bytes) else json.dumps(payload).encode(), values, stamp


CASES = [
    case({}, {**AIR, "co2": 0.61e3, "pm25": 0, "time": ISO, "rssi": -70}, {**AIR, "co2": 610, "pm25": 0}, T),
    case({}, {"temperature": "21.5", "humidity": None, "time": str(T)}, {"temperature": 21.5}, T),
    case({}, [{"temperature": 21.5, "time": T}, {"humidity": 40, "time": T}], AIR, T),
    case("zigbee2mqtt", {**AIR, "battery": 9, "last_seen": T * 1000}, AIR, T),
    case(
        ["tasmota-scd40", "tasmota-pms5003"],
        {"Time": LOCAL, "SCD40": {"Temperature": 68, "eCO2": 900}, "PMS5003": {"PM2.5": 7}, "TempUnit": "F"},
        {"temperature": 20, "pm25": 7},
        T,
    ),
    case("tasmota-scd40", {"SCD41": {"CarbonDioxide": 700, "Humidity": 40}}, {"co2": 700, "humidity": 40}),
    case("tasmota-scd40", {"SCD43": {"Temperature": 21.5}, "TempUnit": "C"}, {"temperature": 21.5}),
    case(
        "airgradient",
        {
            "atmp": 25,
            "atmpCompensated": 0,
            "rhum": 50,
            "rhumCompensated": 70,
            "pm02": 3,
            "pm02Compensated": 0,
        },
        {"temperature": 0, "humidity": 70, "pm25": 0},
    ),
    case(
        "milesight-vs133-chirpstack",
        {"time": ISO, "object": {"line_1_period_in": 0, "line_2_period_in": 7, "line_4_period_in": 5}},
        {"passengers": 12},
        T,
    ),
    case("tasmota-scd30", {"Time": LOCAL, "SCD30": {"CarbonDioxide": 700}}, {"co2": 700}, T),
    case(
        ["tasmota-bme280", "tasmota-mhz19b"],
        {"BME280": {"Temperature": 21.5}, "MHZ19B": {"Temperature": 33, "CarbonDioxide": 500}},
        {"temperature": 21.5, "co2": 500},
    ),
    case("airgradient", {"atmp": 21.5, "rhum": 40, "pm02": 3, "rco2": -1}, {**AIR, "pm25": 3}),
    case("milesight-am300-chirpstack", {"time": ISO, "object": {**AIR, "co2": 65535}}, AIR, T),
    case(
        "milesight-am300-chirpstack",
        {"time": ISO, "object": {"history": [{"timestamp": T - 600, "pm2_5": 9}]}},
        {"pm25": 9},
        T - 600,
    ),
    case("milesight-am300-tts", {"received_at": ISO, "uplink_message": {"decoded_payload": AIR}}, AIR, T),
    case(
        "milesight-vs133-chirpstack",
        {"time": ISO, "object": {"line_1_period_in": 9999}},
        {"passengers": 9999},
        T,
    ),
    case("milesight-vs350-chirpstack", {"object": {"period_in": 0, "total_in": 5}}, {"passengers": 0}),
    case("milesight-vs121-chirpstack", {"object": {"people_count_all": 6}}, {"occupancy": 6}),
    case("milesight-ip-counter", {"line_trigger_data": [{"total": {"in": 2}}, {"in": 3}]}, {"passengers": 5}),
    case("shelly-rpc", {"params": {"ts": T, "humidity:0": {"rh": 40}}}, {"humidity": 40}, T),
    case("shelly-status", {"tC": 21.5, "tF": 70.7}, {"temperature": 21.5}),
    case(
        "senml",
        [
            {"bn": "urn:x:", "bt": T + 5, "t": -5, "n": "temperature", "u": "K", "v": 294.65},
            {"n": "door", "vb": True},
        ],
        {"temperature": 21.5},
        T,
    ),
    case("telegraf-json", {"fields": AIR, "timestamp": T}, AIR, T),
    case("telegraf-json", {"metrics": [{"fields": AIR, "timestamp": T * 10**6}]}, AIR, T),
    case(
        "line-protocol",
        b'air,room=a\\ b\\,c note="co2=9, \\"x\\"",temperature=21.5,humidity=40i,ok=t %d\n' % (T * 10**9),
        AIR,
        T,
    ),
    case("neuron-values", {"timestamp": T * 1000, "values": AIR, "errors": {"co2": 2014}}, AIR, T),
    case(
        "neuron-tags", {"tags": [{"name": "co2", "error": 2014}, {"name": "pm10", "value": 8}]}, {"pm10": 8}
    ),
    case({"format": "number", "channels": {"pm25": {"unit": "mg/m³"}}}, b" 0.012\n", {"pm25": 12}),
    case(
        {"channels": {"outdoor_temperature": {"path": "r[1]", "signed_bits": 16, "scale": 0.1}}},
        {"r": [0, 65516], "time": "not read, as no path names it"},
        {"outdoor_temperature": -2},
    ),
]
