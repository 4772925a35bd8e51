"""Weather in Chinese or English words, as seven grades."""

import re

GRADES = ("clear", "cloudy", "fog, haze or dust", "showers", "light rain or snow", "moderate", "heavy")
CLOUDY, SHOWERS = 1, 3

# The first that matches decides, so a mixed day takes its worst part.
_WORDS = (
    (6, r"暴[雨雪风風]|大[雨雪]|中雪|冰雹|[冻凍]雨|[台颱][风風]"),
    (6, r"(heavy|torrential|freezing) (rain|snow|shower)|moderate snow|(rain|snow)storm|downpour|blizzard"),
    (6, r"\bhail|typhoon|hurricane"),
    (5, r"中雨|moderate rain"),
    (2, r"(dust|sand) ?storm"),
    (3, r"[阵陣][雨雪]|雷|零星|shower|thunder|storm|flurr"),
    (4, r"雨|雪|rain|snow|drizzle|sleet"),
    (2, r"[雾霧霾沙尘塵]|fog|haz[ey]|mist|smog|smok|dust|sand"),
    (1, r"[云雲阴陰]|cloud|overcast|wind|[风風]"),
    (0, r"晴|sun|clear|fair|fine|dry"),
)
_NOTHING = re.compile(r"\bno \w+|[无無]\w?[雨雪]")


def grade(words: str) -> int | None:
    """From 0, clear, to 6, heavy rain or snow; None for words that are not weather."""
    lowered = " ".join(re.split(r"[\s_-]+", words.lower()))
    lowered = _NOTHING.sub("dry", lowered)
    if lowered in map(str, range(len(GRADES))):
        return int(lowered)
    return next((grade for grade, pattern in _WORDS if re.search(pattern, lowered)), None)


def day_and_night(words: str) -> tuple[int | None, int | None]:
    """Chinese forecasts read `day~night`. Other text stands for both."""
    parts = re.split("[~～/]", words)
    return grade(parts[0]), grade(parts[-1])
