"""Which channel a column's name stands for, in English or Chinese.

A name is cut into words, with Chinese terms and spellings such as PM2.5 replaced by one English word. One
word must name the quantity, and none may make it the plant's own air, a device's or a statistic.
"""

import re
from dataclasses import dataclass
from enum import IntEnum

from edge_agent.core.channels import CHANNELS, OUTDOOR
from edge_agent.core.numbers import plain
from training.history.mapping.units import Logged, find_unit
from training.tabular.headings import bracketed, unbracketed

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
    "|wet|apparent|ratio|abs|absolute|specific|estimated|est|baseline|min|max|minimum|maximum|high|low|std|stddev|delta"
    "|diff|status|state|category|class|index|aqi|alarm|alert|flag|quality|limit|threshold|offset|calibration"
    "|unit|units|id|presence|exits?|factor|reactive|forecast|predicted|p10|p50|p90|fan|mode|plug|lighting"
)
_SETPOINT = {"setpoint", "sp", "stpt", "target"}
_SERIAL = re.compile(
    r"(?i)\b(?:(?:lgr|sen|logger|sensor|device) )?(?:s/n|sn|serial(?: no| number)?|id)[:#. ]+[\w-]*\d[\w:-]*"
)
_LIKE_A_UNIT = re.compile(r"[%°]|^[^\s:]*\w/\w\S*$|(?i:^(hz|rpm|v|ma|cfm|kvarh?|kva)$)")


class Rank(IntEnum):
    """Of several columns for one channel, the one of the highest rank is taken."""

    WEAK = 0  # a dry-bulb temperature is mostly the weather's
    USUAL = 1
    CANONICAL = 2


@dataclass(frozen=True)
class Meaning:
    channel: str
    unit: str  # as written; empty if the name gives none
    place: frozenset[str]  # words that are left over, such as a hall's name
    rank: Rank


def words_of(name: str) -> list[str]:
    text = _SERIAL.sub(" ", plain(name))
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{3})", " ", text).lower()
    for pattern, word in _TERMS.items():
        text = re.sub(pattern, f" {word} ", text)
    return re.findall(r"pm25|pm10|co2|p[159]0|[a-zà-ÿ]+|\d+|[^\W\da-z_]+", text)


def unit_in(name: str, channel: str) -> str:
    """The unit in a name's brackets, after a comma or at its end. What only looks like one counts too."""
    name = _SERIAL.sub("", plain(name))
    in_brackets = [field.strip() for part in bracketed(name) for field in (part, *re.split("[,;]", part))]
    outside = unbracketed(name)
    after_commas = [field.strip() for field in outside.split(",")[1:]]
    starts = re.finditer(r"[\s_/,-]|.(?=[°%])|[^\x00-\x7fμ°]|[a-z](?=[CF]$)", outside)
    ends = [outside[start.end() :] for start in starts]
    if re.search(r"(?i)(zone|hall|room|area|platform|gate)[\s_-][cfk]$", outside):
        ends = []  # in "Temp zone C" the letter names a place
    stated = in_brackets + after_commas
    known = next((text for text in stated if find_unit(channel, text)), "")
    unknown = next((text for text in stated if _LIKE_A_UNIT.search(text)), "")
    at_end = next(
        (end for end in ends if end.lower() not in ("count", "total") and find_unit(channel, end)), ""
    )
    return known or (at_end if "°" in at_end else unknown or at_end)


def meaning_of(name: str) -> Meaning | None:
    """Any channel is known by its canonical name. Only those of the tables above are known by others."""
    if canonical := _canonical(name):
        return Meaning(canonical, unit_in(name, canonical), frozenset(), Rank.CANONICAL)
    words = set(words_of(name))
    channel = _channel(words, name)
    if channel is None or any(_OTHER.fullmatch(word) for word in words - _unit_words(name, channel)):
        return None
    unit = unit_in(name, channel)
    if channel == "power_kw" and not ((found := find_unit(channel, unit)) and found.logged is Logged.VALUE):
        return None  # watts or kilowatts cannot be told from the values, and kWh may be any meter's
    if channel.endswith("humidity") and "g/" in unit:
        return None
    if "count" in words and channel not in ("passengers", "occupancy"):
        return None
    known = {
        "t",
        "heating",
        "cooling",
        *(word for spellings in _QUANTITIES.values() for word in spellings.split()),
    }
    place = words - known - _PLAIN - _OUTDOOR - _SETPOINT - _unit_words(name, channel)
    is_weak = "drybulb" in words or name == f"{channel}_count"
    return Meaning(channel, unit, frozenset(place), Rank.WEAK if is_weak else Rank.USUAL)


def _canonical(name: str) -> str | None:
    """The channel with just this name. Brackets may add its unit, but nothing like "(outdoor)"."""
    written = unbracketed(name).lower()
    channel = "_".join(written.split())
    if channel not in CHANNELS or not all(find_unit(channel, part) for part in bracketed(name)):
        return None
    return channel if channel == written or CHANNELS[channel].unit else None  # "Supply Air" is a temperature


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
        # T alone, or with a unit in degrees and no word that says more than indoors or outdoors.
        extra = words - _unit_words(name, "temperature")
        has_degrees = find_unit("temperature", unit_in(name, "temperature"))
        if (extra - _PLAIN - _OUTDOOR if has_degrees else extra) != {"t"}:
            return None
        found = ["temperature"]
    channel = f"outdoor_{found[0]}" if words & _OUTDOOR and found[0] != "ventilation" else found[0]
    return channel if channel in (*_QUANTITIES, *OUTDOOR) and channel in CHANNELS else None
