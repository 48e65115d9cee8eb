"""Changes that keep JSON well-formed. Most changes to single bytes get no further than a parser."""

import json
import re
from pathlib import Path

import gateway.protocols

_ODD = [None, True, 0, -1, 1.5, 2**70, float("nan"), float("inf"), "", "x", "\ud83c", "\udf31"]
_ODD += ["a\nb", "a\rb", "{", "[1]", "data:", "²", [], [None], [[]], [{}], {}, {"\ud83c": 1}]


def _words():
    """The string literals of the codecs, which hold every field and type that they look for."""
    files = sorted(Path(gateway.protocols.__file__).parent.rglob("*.py"))
    text = "".join(file.read_text("utf-8") for file in files)
    return sorted(set(re.findall(r'"([\w./:-]{2,50})"', text)))


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def _documents(lines):
    """For each line that ends in a JSON object or list: its number, its start and that value."""
    for number, line in enumerate(lines):
        if found := re.search(rb"[\[{]", line):
            try:
                yield number, line[: found.start()], json.loads(line[found.start() :])
            except (ValueError, RecursionError):
                continue


class Mutator:
    def __init__(self, seeds):
        documents = [value for seed in seeds for *_, value in _documents(seed.split(b"\n"))]
        self._parts = [holder[key] for value in documents for holder, key in _places(value)]
        self._words = _words()

    def mutate(self, data, dice):
        """None if `data` holds no JSON."""
        lines = data.split(b"\n")
        if not (documents := list(_documents(lines))):
            return None
        number, start, value = dice.choice(documents)
        if len(documents) > 1 and dice.random() < 0.15:
            at = dice.randrange(len(lines))
            lines[at:at] = [b"", *lines[max(0, number - 1) : number + 1], b""]
        else:
            root = [value]
            self._change(*dice.choice(list(_places(root))), dice)
            lines[number] = start + b"".join(json.dumps(item).encode() for item in root)
        return b"\n".join(lines)

    def _change(self, holder, key, dice):
        new = dice.choice(dice.choice([_ODD, _ODD, self._words, self._parts or _ODD]))
        roll = dice.random()
        if roll < 0.15:
            del holder[key]
        elif roll < 0.45 and isinstance(holder[key], dict):
            holder[key][dice.choice(self._words)] = new
        elif roll < 0.45 and isinstance(holder[key], list):
            holder[key].append(new)
        else:
            holder[key] = new
