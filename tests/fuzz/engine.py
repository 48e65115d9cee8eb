"""One target under atheris: `python -m tests.fuzz.engine TARGET [libFuzzer's arguments]`."""

import random
import sys

import atheris

with atheris.instrument_imports(include=["gateway"]):
    from tests.fuzz.mutation import Mutator
    from tests.fuzz.targets import TARGETS


def main():
    target = TARGETS[sys.argv.pop(1)]
    mutator = Mutator(target.seeds)

    def mutate(data, most, seed):
        dice = random.Random(seed)
        changed = mutator.mutate(data, dice) if dice.random() < 0.8 else None
        return changed[:most] if changed else atheris.Mutate(data, most)

    atheris.Setup(sys.argv, target.check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
