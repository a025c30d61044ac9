"""Hits and false alarms of the sanctions screen: python -m tests.bench.screening FOLDER"""

import sys
import time
from dataclasses import dataclass
from pathlib import Path
from random import Random

from faker import Faker

from actors.rules.screening import Screen
from gateway.ofac import read_folder
from storage.model.operator.sanctions import ListedName


@dataclass
class Rates:
    found: dict
    false_alarms: dict


def as_spoken(name):
    surname, comma, given = name.name.partition(", ")
    return f"{given} {surname}".title() if name.individual and comma else name.name.title()


def slipped(text, random):
    """One letter of one long word is dropped, doubled, swapped with the next, or mistyped."""
    words = text.split()
    if not (long := [n for n, word in enumerate(words) if len(word) >= 6 and word.isalpha()]):
        return None
    word = words[chosen := random.choice(long)]
    at = random.randrange(1, len(word) - 1)
    head, letter, after, tail = word[:at], word[at], word[at + 1], word[at + 2 :]
    slip = random.choice([after, letter * 2 + after, after + letter, "x" + after])
    words[chosen] = head + slip + tail
    return " ".join(words)


def without_middle_names(name):
    surname, _, given = name.name.partition(", ")
    return f"{given.split()[0]} {surname}" if name.individual and " " in given else None


def run_together(text):
    return "".join(filter(str.isalnum, text))


def two_words_joined(name, random):
    """In capitals, as in a Nacha file, so that no change of case shows where the space was."""
    words = as_spoken(name).upper().split()
    if len(words) < 2:
        return None
    at = random.randrange(len(words) - 1)
    return " ".join([*words[:at], words[at] + words[at + 1], *words[at + 2 :]])


def rates(sdn, sample):
    random, names = Random(1), [ListedName(*name) for name in sdn.names]
    screen, chosen = Screen(1, names), random.sample(names, sample)
    disguises = {
        "as spoken": as_spoken,
        "words shuffled": lambda n: " ".join(random.sample(n.name.split(), len(n.name.split()))),
        "accents, no punctuation": lambda n: as_spoken(n).translate(
            str.maketrans("aeo-", "áéö ", ".,'")
        ),
        "one slip": lambda name: slipped(as_spoken(name), random),
        "no middle names": without_middle_names,
        "two words joined": lambda name: two_words_joined(name, random),
        "run together, shuffled, in capitals": lambda n: run_together(
            "".join(random.sample(n.name.upper().split(), len(n.name.split())))
        ),
        "run together, no middle names, in capitals": lambda name: run_together(
            (without_middle_names(name) or "").upper()
        ),
        "run together, with a legal form": lambda n: (
            None if n.individual else f"JSC{run_together(as_spoken(n))}"
        ),
    }
    found = {}
    for label, disguise in disguises.items():
        tried = [(name, text) for name in chosen if (text := disguise(name))]
        hits = [
            any(hit.entry == name.entry for hit in screen.matches(text)) for name, text in tried
        ]
        found[label] = sum(hits) / len(hits)
    false_alarms = {}
    for label, locale, kind in (
        ("people", "en_US", "name"),
        ("Spanish names", "es_MX", "name"),
        ("companies", "en_US", "company"),
    ):
        fake = Faker(locale)
        fake.seed_instance(1)
        innocent = [getattr(fake, kind)() for _ in range(sample * 5)]
        joined = [run_together(name).upper() for name in innocent]
        for written, texts in ((label, innocent), (f"{label}, run together", joined)):
            false_alarms[written] = sum(bool(screen.matches(text)) for text in texts) / len(texts)
    return Rates(found, false_alarms)


if __name__ == "__main__":
    sdn = read_folder(Path(sys.argv[1]))
    measured = rates(sdn, sample=2000)
    for heading, shares in (("found", measured.found), ("false alarms", measured.false_alarms)):
        for label, share in shares.items():
            print(f"{heading}, {label}: {share:.2%}")
    began = time.perf_counter()
    screen = Screen(1, [ListedName(*name) for name in sdn.names])
    print(f"indexing {len(sdn.names):,} names: {time.perf_counter() - began:.2f} s")
    fake = Faker()
    names = [fake.name() for _ in range(10_000)]
    began = time.perf_counter()
    for name in names:
        screen.matches(name)
    print(f"one look-up: {(time.perf_counter() - began) * 100:.0f} us")
