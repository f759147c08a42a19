"""The language, feature by feature and in seeded random mixtures, against Jinja2 as transformers sets it up."""

import random
from pathlib import Path

import pytest
from template_cases import ours, reference

VARIABLES = {
    "s": " Héllo, wörld 🦀\n",
    "n": None,
    "l": [3, 1, 2],
    "words": ["b", "A", "a", "C"],
    "d": {"z": 1, "a": [True, None, 1.5], "items": "own", "pop": 2, "é": {}},
    "people": [{"name": "b", "age": 3, "pet": {"kind": "cat"}}, {"name": "A", "age": 3}, {"name": "c", "age": 1}],
    "odd": "q\"\\'\t\x00\x1f\x7f\x85\xa0\u2028\u200b\U000e0001<&>",
    "floats": [0.1, 1.0, -0.0, 1e15, 1e16, 1e-4, 1e-5, 123456789.125, 5e-324, 1.7976931348623157e308],
    "big": [2**63 - 1, -(2**63), 2**64 - 1],
}


def differences(bin_dir, sources):
    """Where Jinja2 raises, we must refuse too."""
    cases = [{"source": source, "variables": VARIABLES} for source in sources]
    results = [
        (case["source"], reference(case), answer) for case, answer in zip(cases, ours(bin_dir, cases), strict=True)
    ]
    return [(source, expected, answer) for source, expected, answer in results if answer.get("text") != expected]


def listed(section):
    """The lines of one section of language_cases.txt, in which ¶ stands for a line break."""
    text = Path(__file__).with_name("language_cases.txt").read_text(encoding="utf-8")
    lines = text.split(f"== {section}\n")[1].split("\n== ")[0].splitlines()
    return [line.replace("¶", "\n") for line in lines if line]


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_features(bin_dir):
    sources = [f"{{{{ {line} }}}}" for line in listed("expressions")] + listed("templates")
    assert [source for source in sources if reference({"source": source, "variables": VARIABLES}) is None] == []
    assert differences(bin_dir, sources) == []


def test_what_jinja_refuses(bin_dir):
    sources = listed("refused")
    assert [source for source in sources if reference({"source": source, "variables": VARIABLES}) is not None] == []
    assert differences(bin_dir, sources) == []


def test_white_space_around_every_kind_of_tag(bin_dir):
    chance = random.Random(1)

    def space():
        return "".join(chance.choices(["", " ", "\t", "\n", "\r\n", "\r", "\xa0", "x", "{ "], k=chance.randrange(4)))

    def tag(opening, inside, closing, last_signs="+-"):
        return opening + chance.choice(["", *"+-"]) + inside + chance.choice(["", *last_signs]) + closing + space()

    def piece():
        return chance.choice(
            [
                tag("{{", " 1 ", "}}", "-"),
                tag("{#", " note ", "#}"),
                tag("{%", " if true ", "%}") + tag("{%", " endif ", "%}"),
                tag("{%", " raw ", "%}", "-") + "{{ }}" + space() + tag("{%", " endraw ", "%}"),
            ]
        )

    assert differences(bin_dir, [space() + piece() + piece() for _ in range(1000)]) == []


def test_every_slice(bin_dir):
    bounds = ["", "0", "1", "2", "9", "-1", "-2", "-9"]
    slices = [f"{start}:{stop}:{step}" for start in bounds for stop in bounds for step in ["", "2", "-1", "-2", "9"]]
    assert differences(bin_dir, [f"{{{{ l[{part}] }}}} {{{{ 'aé🦀z'[{part}] }}}}" for part in slices]) == []


def test_string_methods_on_random_strings(bin_dir):
    chance = random.Random(2)

    def string(longest):
        return repr("".join(chance.choices("aaB é\n-\u3000ß", k=chance.randrange(longest + 1))))

    def call():
        count = chance.randrange(-1, 3)
        return chance.choice(
            [
                f".{chance.choice(['split', 'rsplit'])}({chance.choice(['none', string(2)])}, {count})",
                f".{chance.choice(['strip', 'lstrip', 'rstrip'])}({chance.choice(['', string(3)])})",
                f".{chance.choice(['find', 'rfind', 'count', 'partition', 'rpartition', 'endswith'])}({string(2)})",
                f".{chance.choice(['title', 'capitalize', 'upper', 'lower', 'splitlines', 'islower'])}()",
                f".replace({string(2)}, {string(2)}, {count})",
                f" | indent(2, {count > 0}, {count == 1})",
                " | title",
            ]
        )

    assert differences(bin_dir, [f"{{{{ [{string(8)}{call()}] }}}}" for _ in range(1500)]) == []


def test_operators_on_every_pair_of_types(bin_dir):
    values = ["-7", "0", "2", "2.5", "true", "'a'", "[2]", "(2,)", "{'a': 2}", "none", "missing"]
    operators = ["+", "-", "*", "/", "//", "~", "==", "<", ">=", "in", "and", "or"]
    sources = [f"{{{{ {a} {operator} {b} }}}}" for a in values for b in values for operator in operators]
    sources += [f"{{{{ {a} % {b} }}}}" for a in values[:5] for b in values]
    assert differences(bin_dir, sources) == []


def test_filters_and_tests_on_every_type(bin_dir):
    values = ["-3", "2.5", "true", "''", "'b a'", "'12'", "[]", "l", "(2, 1)", "d", "none", "missing"]
    filters = "abs capitalize default(1) default(1,true) dictsort e first float indent int items|list join last length"
    filters += " list lower map('string')|list max min reject|list reverse|list round safe select|list sort string sum"
    filters += " title tojson trim unique|list upper"
    tests = "boolean callable defined false float integer iterable lower mapping none number sequence string true"
    steps = [f"| {name}" for name in filters.split()] + [f"is {name}" for name in tests.split()]
    assert differences(bin_dir, [f"{{{{ ({value}) {step} }}}}" for value in values for step in steps]) == []
