"""The options of the long runs. None may let a run pass that has checked nothing."""

import re
from argparse import ArgumentTypeError


def at_least(least):
    def number(text):
        if int(text) < least:
            raise ArgumentTypeError(f"give {least} or more")
        return int(text)

    return number


def one_of(names):
    def name(text):
        if text.lower() not in names:
            raise ArgumentTypeError("\n  ".join([f"{text!r} is not one of", *names]))
        return text.lower()

    return name


def seed_range(text):
    found = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
    if not (found and (seeds := range(int(found[1]), int(found[2] or found[1]) + 1))):
        raise ArgumentTypeError("give one seed, as 7, or the first and the last, as 1-10")
    return seeds
