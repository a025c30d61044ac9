"""Matching a name against the sanctions list.

Names are compared as sets of plain words, so order, case, accents and punctuation do not count.
Words of five letters or more may differ by one slip. A name matches a listed one when it has all of
that one's words or, for a person, at least their first given name and first surname.

Words that are run together are separated in three ways: where the case changes, where a company's
legal form begins or ends the word, and around the words of a listed name that it contains.

The list is indexed once, by each word and by each word less one letter. Two words a slip apart
share such a key, so a look-up costs a few dictionary reads however long the list is.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from anyascii import anyascii
from rapidfuzz.distance import OSA

from storage.model.operator.sanctions import ListedName

_SLIPS_FROM_LETTERS = 5
_LONE_WORD_SLIPS_FROM_LETTERS = 8
_MOST_SLIPS = 2
_MOST_EXTRA_WORDS = 2
# A short listed word is often part of an innocent one: Delmar is not MAR, nor Alison ALI.
_RUN_TOGETHER_FROM_LETTERS = 6
_RUN_INTO_OTHER_WORDS_FROM_LETTERS = 12
_NOISE = frozenset(
    re.findall(
        r"\w+",
        """the and of de del la el al bin van von mr mrs ms dr co company corp corporation inc
        incorporated ltd limited llc sa sas srl cv gmbh ag plc jsc ooo fze""",
    )
)
_ONLY_NOISE = re.compile(f"(?:{'|'.join(sorted(_NOISE))}){{0,3}}")
# Those of two letters are left out, since many ordinary names begin or end with them.
_LEGAL_FORM = (
    "(?:corporation|incorporated|company|limited|corp|gmbh|[ocp]?jsc|[opz]ao|ooo|fze|inc|llc|llp"
    "|ltd|plc|srl)"
)
_LEGAL_FORM_AT_AN_END = re.compile(
    rf"(?i)\b{_LEGAL_FORM}(?=\w{{4}}|\b)|(?<=\w{{4}}){_LEGAL_FORM}\b"
)
_CHANGE_OF_CASE = re.compile(
    r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[a-zA-Z])(?=\d)|(?<=\d)(?=[a-zA-Z])"
)


def words(name: str) -> tuple[str, ...]:
    """Return a name's words in lower-case ASCII, without titles, particles and legal forms."""
    found = _all_words(name)
    return tuple(word for word in found if word not in _NOISE) or tuple(found)


def _all_words(name: str) -> list[str]:
    return re.findall("[a-z0-9]+", re.sub(r"['`.]", "", anyascii(name).lower()))


def _readings(name: str) -> list[tuple[str, ...]]:
    """Return a name's words as they are written, and with the likely spaces put back."""
    plain = anyascii(name)
    spaced = (plain, _CHANGE_OF_CASE.sub(" ", plain.replace(".", " ")))
    bare = (_LEGAL_FORM_AT_AN_END.sub(" ", text.replace(".", "")) for text in spaced)
    return [reading for reading in dict.fromkeys(map(words, (*spaced, *bare))) if reading]


@dataclass(frozen=True, slots=True)
class _Listed:
    name: ListedName
    words: tuple[str, ...]
    essential: tuple[str, ...]  # for "SURNAMES, Given names", the first of each
    surnames: tuple[str, ...]


class Screen:
    """An index of one version of the sanctions list. Call `matches` to screen a name."""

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
                self._by_letters["".join(_all_words(f"{given} {surname}"))].append(
                    len(self._listed)
                )
            for letters in {"".join(whole), "".join(_all_words(name.name))}:
                self._by_letters[letters].append(len(self._listed))
            for word in set(whole):
                self._by_word[word].append(len(self._listed))
            self._listed.append(_Listed(name, whole, essential, surnames))
        for word in self._by_word:
            for key in _keys(word):
                self._words_by_key[key].append(word)
        self._by_rarest_word: dict[str, list[int]] = defaultdict(list)
        for number, listed in enumerate(self._listed):
            if listed.essential:
                rarest = min(listed.essential, key=lambda w: (len(w) < 4, len(self._by_word[w])))
                self._by_rarest_word[rarest].append(number)
        self._longest_word = max(map(len, self._by_rarest_word), default=0)
        self.matches = lru_cache(maxsize=4096)(self._matches)

    def _matches(self, name: str) -> tuple[ListedName, ...]:
        """Return one listed name for each entry of the list that matches."""
        if not (self._listed and words(name)):
            return ()
        found = [number for asked in _readings(name) for number in self._word_for_word(asked)]
        found += self._run_together(words(name))
        found += self._by_letters.get("".join(_all_words(name)), [])
        return tuple({self._listed[n].name.entry: self._listed[n].name for n in found}.values())

    def _word_for_word(self, asked: tuple[str, ...]) -> list[int]:
        alike = [self._alike(word) for word in asked]
        shared = Counter(n for near in alike for n in {n for w in near for n in self._by_word[w]})
        found = [
            number
            for number, count in shared.items()
            if count >= min(len(asked), 2) and _fits(asked, alike, self._listed[number])
        ]
        # A listed name also matches if it has the same letters, spaced otherwise.
        return found + self._by_letters.get("".join(asked), [])

    def _run_together(self, asked: tuple[str, ...]) -> Iterator[int]:
        """Find the listed names that fit once their words are separated out of longer ones."""
        parts = {
            word[start:end]
            for word in set(asked)
            for start in range(len(word))
            for end in range(start + 2, min(len(word), start + self._longest_word) + 1)
        }
        letters = " ".join(asked)
        for number in sorted(n for part in parts for n in self._by_rarest_word.get(part, ())):
            listed = self._listed[number]
            if sum(word in letters for word in listed.words) < min(len(listed.words), 2):
                continue
            apart = tuple(piece for word in asked for piece in _separate(word, listed.words))
            if apart != asked and _fits(apart, list(map(self._alike, apart)), listed):
                yield number

    def _alike(self, word: str) -> set[str]:
        near = {other for key in _keys(word) for other in self._words_by_key.get(key, ())}
        return {other for other in near if OSA.distance(word, other) <= 1}


def _keys(word: str) -> set[str]:
    if len(word) < _SLIPS_FROM_LETTERS:
        return {word}
    return {word, *(word[:at] + word[at + 1 :] for at in range(len(word)))}


def _separate(word: str, listed: Sequence[str]) -> list[str]:
    """Split a word around listed words, if they make up too much of it to be there by chance."""
    pieces = _split_around(word, sorted(listed, key=len, reverse=True))
    letters = sum(len(piece) for piece in pieces if piece in listed)
    has_others = any(len(piece) > 1 and piece not in listed for piece in pieces)
    enough = _RUN_INTO_OTHER_WORDS_FROM_LETTERS if has_others else _RUN_TOGETHER_FROM_LETTERS
    return pieces if letters >= enough else [word]


def _split_around(text: str, longest_first: Sequence[str]) -> list[str]:
    if text not in longest_first and _ONLY_NOISE.fullmatch(text):
        return []
    for word in longest_first:
        before, found, after = text.partition(word)
        if found:
            return [
                *_split_around(before, longest_first),
                word,
                *_split_around(after, longest_first),
            ]
    return [text]


def _fits(asked: tuple[str, ...], alike: list[set[str]], listed: _Listed) -> bool:
    """Whether these words match a listed name. `alike` has the listed words near to each."""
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
