"""MQTT topic filters."""

from collections.abc import Iterable


def matches(topic_filter: str, topic: str) -> bool:
    wanted, levels = topic_filter.split("/"), topic.split("/")
    if topic.startswith("$") and wanted[0] in ("+", "#"):
        return False
    if wanted[-1] == "#":
        wanted, levels = wanted[:-1], levels[: len(wanted) - 1]
    return len(wanted) == len(levels) and all(
        pattern in ("+", level) for pattern, level in zip(wanted, levels, strict=True)
    )


def has_wildcard(topic_filter: str) -> bool:
    return "+" in topic_filter or "#" in topic_filter


def disjoint(filters: Iterable[str]) -> list[str]:
    """Filters that match all that these do, with no topic matched twice.

    Some brokers send a copy for each subscription that matches. Two filters that share a topic
    become the narrowest one that covers both: `a/+/c` and `a/b/+` become `a/+/+`.
    """
    given = list(dict.fromkeys(filters))
    wide: list[list[str]] = []
    for levels in (each.split("/") for each in given if has_wildcard(each)):
        while other := next((each for each in wide if _overlap(levels, each)), None):
            wide.remove(other)
            levels = _union(levels, other)
        wide.append(levels)
    exact = (each.split("/") for each in given if not has_wildcard(each))
    uncovered = [levels for levels in exact if not any(_overlap(levels, each) for each in wide)]
    return ["/".join(levels) for levels in uncovered + wide]


def _overlap(one: list[str], other: list[str]) -> bool:
    if one[0].startswith("$") != other[0].startswith("$"):
        return False
    for mine, theirs in zip(one, other, strict=False):
        if "#" in (mine, theirs):
            return True
        if mine != theirs and "+" not in (mine, theirs):
            return False
    return one[len(other) :] + other[len(one) :] in ([], ["#"])


def _union(one: list[str], other: list[str]) -> list[str]:
    levels: list[str] = []
    for mine, theirs in zip(one, other, strict=False):
        if "#" in (mine, theirs):
            return [*levels, "#"]
        levels.append(mine if mine == theirs else "+")
    return levels if len(one) == len(other) else [*levels, "#"]
