"""Matching a name against the sanctions list.

Names are compared as sets of plain words, so order, case, accents and punctuation do not count.
Words of five letters or more may differ by one slip. A name matches a listed one when it has all of
that one's words or, for a person, at least their first given name and first surname.

The list is indexed once, by each word and by each word less one letter. Two words a slip apart
share such a key, so a look-up costs a few dictionary reads however long the list is.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from anyascii import anyascii
from rapidfuzz.distance import OSA

from storage.sanctions import ListedName

_SLIPS_FROM_LETTERS = 5
_LONE_WORD_SLIPS_FROM_LETTERS = 8
_MOST_SLIPS = 2
_MOST_EXTRA_WORDS = 2
_NOISE = frozenset(
    re.findall(
        r"\w+",
        """the and of de del la el al bin van von mr mrs ms dr co company corp corporation inc
        incorporated ltd limited llc sa sas srl cv gmbh ag plc jsc ooo fze""",
    )
)


def words(name: str) -> tuple[str, ...]:
    plain = re.sub(r"['`.]", "", anyascii(name).lower())
    found = re.findall("[a-z0-9]+", plain)
    return tuple(word for word in found if word not in _NOISE) or tuple(found)


@dataclass(frozen=True, slots=True)
class _Listed:
    name: ListedName
    words: tuple[str, ...]
    essential: tuple[str, ...]  # for "SURNAMES, Given names", the first of each
    surnames: tuple[str, ...]


class Screen:
    def __init__(self, version: int, names: Iterable[ListedName]) -> None:
        self.version = version
        self._listed: list[_Listed] = []
        self._by_word: dict[str, list[int]] = defaultdict(list)
        self._by_letters: dict[str, list[int]] = defaultdict(list)
        self._words_by_key: dict[str, list[str]] = defaultdict(list)
        for name in names:
            surname, comma, given = name.name.partition(",")
            whole = essential = words(name.name)
            surnames = words(surname)
            if name.individual and comma and given.strip():
                essential = surnames[:1] + words(given)[:1]
                self._by_letters["".join(words(given) + surnames)].append(len(self._listed))
            self._by_letters["".join(whole)].append(len(self._listed))
            for word in set(whole):
                self._by_word[word].append(len(self._listed))
            self._listed.append(_Listed(name, whole, essential, surnames))
        for word in self._by_word:
            for key in _keys(word):
                self._words_by_key[key].append(word)
        self.matches = lru_cache(maxsize=4096)(self._matches)

    def _matches(self, name: str) -> tuple[ListedName, ...]:
        """One name for each entry that matches."""
        asked = words(name)
        if not (asked and self._listed):
            return ()
        alike = [self._alike(word) for word in asked]
        shared = Counter(n for near in alike for n in {n for w in near for n in self._by_word[w]})
        found = [
            number
            for number, count in shared.items()
            if count >= min(len(asked), 2) and _fits(asked, alike, self._listed[number])
        ]
        found += self._by_letters.get("".join(asked), [])  # the same letters, spaced otherwise
        return tuple({self._listed[n].name.entry: self._listed[n].name for n in found}.values())

    def _alike(self, word: str) -> set[str]:
        near = {other for key in _keys(word) for other in self._words_by_key.get(key, ())}
        return {other for other in near if OSA.distance(word, other) <= 1}


def _keys(word: str) -> set[str]:
    if len(word) < _SLIPS_FROM_LETTERS:
        return {word}
    return {word, *(word[:at] + word[at + 1 :] for at in range(len(word)))}


def _fits(asked: tuple[str, ...], alike: list[set[str]], listed: _Listed) -> bool:
    unpaired, extra = list(listed.words), []
    for word, near in zip(asked, alike, strict=True):
        if word in unpaired:
            unpaired.remove(word)
        elif len(word) > 1:  # an initial counts neither for nor against
            extra.append(near)
    slips = 0
    for near in list(extra):
        if partner := next((word for word in unpaired if word in near), None):
            unpaired.remove(partner)
            extra.remove(near)
            slips += 1
    if len(listed.words) == 1:
        return not extra and (not slips or len(listed.words[0]) >= _LONE_WORD_SLIPS_FROM_LETTERS)
    paired = len(listed.words) - len(unpaired)
    if paired < 2 or slips > min(_MOST_SLIPS, paired - 1):
        return False
    if not unpaired:
        return len(extra) <= _MOST_EXTRA_WORDS or paired > 2
    if slips and not set(unpaired).isdisjoint(listed.surnames):
        return False  # or every Maria Rodriguez would be some Mario Rodriguez Espinoza
    return not extra and set(unpaired).isdisjoint(listed.essential)
