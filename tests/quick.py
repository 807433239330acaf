"""Chooses the quick suite: no test marked `long`, and of the others each case but not each pair.

A test with 11 kinds of socket and 3 ways back runs 11 times and not 33, with the ways taking turns.
"""

import re
from collections import Counter, defaultdict


def choices(item):
    """What it has from each parametrized fixture, and from each `parametrize`."""
    values = dict(item.callspec.params) if hasattr(item, "callspec") else {}
    tables = [mark.args[0] for mark in item.iter_markers("parametrize")]
    tables = [tuple(re.findall(r"\w+", str(names))) for names in tables]
    tables += [(name,) for name in values if not any(name in names for names in tables)]
    return [(names, repr([values[name] for name in names])) for names in tables]


def covering(items):
    left, uses = {item: choices(item) for item in items}, Counter()

    def worth(item):
        counts = [uses[choice] for choice in left[item]]
        return counts.count(0), -sum(counts)

    while left and (worth(best := max(left, key=worth))[0] or not left[best]):
        uses.update(left.pop(best))
        yield best


def representative(items):
    """Each place of the workspace gets all cases, since it changes how every file is mounted."""
    groups = defaultdict(list)
    for item in items:
        place = item.callspec.params.get("workspace") if hasattr(item, "callspec") else None
        groups[item.function, place].append(item)
    return {item for group in groups.values() for item in covering(group)}


def chosen(items):
    return representative([item for item in items if not item.get_closest_marker("long")])
