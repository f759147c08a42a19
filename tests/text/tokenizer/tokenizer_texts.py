"""Awkward and seeded random text."""

import random
import unicodedata
from collections.abc import Sequence

FRAGMENTS = [
    *["the", "The", "THE", " quick", "fox", "camelCase", "HTTPServer", "snake_case", "if", "x", "a", "q"],
    *["'s", "'S", "'ll", "'RE", "'\u017f", "\u2019t", "1", "23", "4567", "3.14", "\u0663", "\u00bd", "\u2167"],
    *[" ", " ", " ", "  ", "    ", "\t", "\n", "\n\n", "\r\n", "\r", "\x0b", "\x0c", "\x1c", "\x85", "\xa0"],
    *["\u180e", "\u2003", "\u2028", "\u3000", "\u200b", "\u200d", "\ufeff", "\ufffd", "\x00", "\x04", "\x7f", "\xad"],
    *[".", ",", "!?", "-", "--", "/", "//", "$", "+=", "<", ">", "|", "(", "`", "_", "\u2026", "\u00bf", "\u24b6"],
    *["\u00e9", "e\u0301", "\u0323\u0307", "\u0307\u0323", "\u0338", "\u212b", "\ufb01", "\u01c5", "\u0958", "\ufdfa"],
    *["\u1112\u1161\u11ab", "한국어", "日本語", "カナ", "привет", "مرحبا", "नमस्ते", "ไทย", "▁", "▁▁", "Ġ", "<0x41>"],
    *["🦀", "👩\u200d👩\u200d👧", "🇳🇴", "\U0010ffff", "\U000e0041"],
]

AWKWARD = [
    "",
    "Hello, world!",
    " Hello  world ",
    "def f(x):\n    if x:\n\t\treturn 1234567\r\n\r\n",
    "I'm sure they'LL say it's 1,000,000.00 or  12 345",
    *FRAGMENTS,
]


def random_character(generator: random.Random) -> str:
    """One of Unicode 3.2, whose properties every version of the libraries on both sides agrees on."""
    while True:
        character = chr(generator.randrange(0x3400 if generator.random() < 0.8 else 0x20000))
        if unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Cs"):
            return character


def random_texts(seed: int, count: int, tokens: Sequence[str] = (), strangers: float = 0.1) -> list[str]:
    """Mixes fragments, `tokens` (whole and cut short) and, at the rate `strangers`, any character."""
    generator = random.Random(seed)

    def piece() -> str:
        if tokens and generator.random() < 0.2:
            token = generator.choice(tokens)
            return token if generator.random() < 0.8 else token[:-1]
        return random_character(generator) if generator.random() < strangers else generator.choice(FRAGMENTS)

    return ["".join(piece() for _ in range(generator.randrange(1, 25))) for _ in range(count)]
