"""Which channel a column's name stands for, in English or Chinese."""

import re
from dataclasses import dataclass

from edge_agent.core.channels import CHANNELS
from training.history.mapping.headings import bracketed
from training.history.mapping.units import find_unit
from training.tabular.numbers import plain

# Longer terms first: each is replaced by the English word beside it.
_TERMS = {
    r"pm[ _]?2[ _.,]?5|细颗粒物": "pm25",
    r"pm[ _]?10(?!\d)(?:[._]0(?!\d))?|可吸入颗粒物": "pm10",
    r"(?<![a-z])e[ _]?co2|co2[ _]?eq?(?![a-z])": "estimated",
    r"co[ _]?2|carbon[ _]?dioxide|二氧化碳": "co2",
    r"set[ _-]?point|setpt|设定值?|设置": "setpoint",
    r"dry[ _-]?bulb|干球": "drybulb",
    r"feels[ _]?like|dew[ _]?point|wet[ _]?bulb|露点|湿球|体感|绝对|含湿量|黑球": "derived",
    "[送回排出进][风水]|供水|冷冻|冷却|水温|电池|设备|机柜|盘管": "supply",
    "最[大小高低]|等级|级别|状态|报警|告警|上限|下限|指数|出站": "status",
    "(?:新风)?阀开度|通风量?|新风比": "ventilation",
    r"室外|户外|站外|新风|out[ _-]door": "outdoor",
    "温度|气温|室温": "temperature",
    "湿度": "humidity",
    "进站(?:客流量?|人数|人次|量)?|客流量?": "passengers",
    "(?:在站|在室|候车|聚集)?人数": "occupancy",
    "制热|供暖|采暖|供热": "heating",
    "制冷|供冷": "cooling",
    "功率": "power",
    "室内|相对|浓度|平均值?|空气|环境|当前|实时|实测": "",
}
_QUANTITIES = {
    "pm25": "pm25",
    "pm10": "pm10",
    "co2": "co2",
    "humidity": "humidity humid humi hum rh relhum humidité humidite luftfeuchtigkeit luftfeuchte humedad",
    "temperature": "temperature temp tmp température temperatur temperatura drybulb oat",
    "passengers": "passengers passenger entries",
    "occupancy": "occupancy occupant occupants people headcount",
    "ventilation": "ventilation",
    "power_kw": "power",
}
_OUTDOOR = {"outdoor", "outdoors", "outside", "out", "oa", "oat", "ext", "external", "exterior", "weather"}
_OUTDOOR |= {"extérieure", "exterieure", "aussen", "außen"}
_PLAIN = {"indoor", "inside", "in", "air", "relative", "rel", "mean", "avg", "average", "sensor", "value"}
_PLAIN |= {"concentration", "conc", "level", "current", "count", "mass", "hvac", "zone", "room", "space"}
# Words that make a column something else: the plant's own air and water, a device's, or a statistic.
_OTHER = re.compile(
    "supply|return|exhaust|discharge|mixed|duct|coil|sa|ra|ma|da|water|chw|hw|chilled|boiler|condenser|inlet"
    "|outlet|cpu|gpu|soc|chip|board|pcb|device|battery|cabinet|soil|surface|radiant|globe|colou?r|derived|dew"
    "|wet|apparent|ratio|abs|absolute|specific|estimated|min|max|minimum|maximum|high|low|std|stddev|delta"
    "|diff|status|state|category|class|index|aqi|alarm|alert|flag|quality|limit|threshold|offset|calibration"
    "|unit|units|id|presence|exits?|factor|reactive|forecast|predicted|p10|p50|p90|fan|mode|plug|lighting"
)
_SETPOINT = {"setpoint", "sp", "stpt", "target"}
# A plant has many points like these, so only the channel's own name says which one is meant.
_BY_NAME_ONLY = {"plant_kw", "fuel_kw", "supply_setpoint", "chilled_water_setpoint", "supply_temperature"}
_BY_NAME_ONLY |= {"supply_air", "outdoor_air", "irradiance"}


@dataclass(frozen=True)
class Meaning:
    channel: str
    unit: str  # as written; empty if the name gives none
    place: frozenset[str]  # words that are left over, such as a hall's name
    weak: bool  # gives way to any other column of that channel


def words_of(name: str) -> list[str]:
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{3})", " ", plain(name)).lower()
    for pattern, word in _TERMS.items():
        text = re.sub(pattern, f" {word} ", text)
    return re.findall(r"pm25|pm10|co2|p[159]0|[a-zà-ÿ]+|\d+|[^\W\da-z_]+", text)


def unit_in(name: str, channel: str) -> str:
    """The unit in a name's brackets or at its end. One that is unknown but looks like a unit counts."""
    name = re.sub(r" #\d+$", "", plain(name))
    for part in bracketed(name):
        if find_unit(channel, part) or re.search(r"[%°]|\w/\w", part):
            return part
    starts = [found.end() for found in re.finditer(r"[\s_/,-]|.(?=[°%])|[^\x00-\x7fμ°]|[a-z](?=[CF]$)", name)]
    ends = [name[start:] for start in starts if name[start:].lower() not in ("count", "total")]
    unit = next((end for end in ends if find_unit(channel, end)), "")
    # In "Temp zone C" the letter names a place.
    return "" if re.search(r"(?i)(zone|hall|room|area|platform|gate)[\s_-][cfk]$", name) else unit


def meaning_of(name: str) -> Meaning | None:
    if (exact := "_".join(re.split(r"[(\[]", plain(name).lower())[0].split())) in _BY_NAME_ONLY:
        return Meaning(exact, unit_in(name, exact), frozenset(), weak=False)
    words = set(words_of(name))
    channel = _channel(words, name)
    if channel is None or any(_OTHER.fullmatch(word) for word in words - _unit_words(name, channel)):
        return None
    unit = unit_in(name, channel)
    if channel == "power_kw" and not find_unit(channel, unit):
        return None  # watts or kilowatts cannot be told from the values
    if channel.endswith("humidity") and "g/" in unit:
        return None
    if "count" in words and channel not in ("passengers", "occupancy"):
        return None
    known = {word for spellings in _QUANTITIES.values() for word in spellings.split()}
    place = (
        words - known - _PLAIN - _OUTDOOR - _SETPOINT - _unit_words(name, channel) - {"heating", "cooling"}
    )
    weak = "drybulb" in words or name == f"{channel}_count"
    return Meaning(channel, unit, frozenset(place), weak)


def _unit_words(name: str, channel: str) -> set[str]:
    return set(words_of(unit_in(name, channel)))


def _channel(words: set[str], name: str) -> str | None:
    found = [channel for channel, spellings in _QUANTITIES.items() if words & set(spellings.split())]
    if words & _SETPOINT:
        sides = [side for side in ("heat", "cool") if words & {side, f"{side}ing"}]
        return f"{sides[0]}ing_setpoint" if len(sides) == 1 and found in ([], ["temperature"]) else None
    if len(found) > 1:
        # A device's name often holds a quantity: sensor.co2_monitor_temperature is a temperature.
        order = words_of(name)
        found.sort(key=lambda c: -max(i for i, word in enumerate(order) if word in _QUANTITIES[c].split()))
    if not found:
        return {"t": "temperature"}.get(" ".join(sorted(words - {"c", "f"})))
    channel = f"outdoor_{found[0]}" if words & _OUTDOOR and found[0] != "ventilation" else found[0]
    return channel if channel in CHANNELS else None
