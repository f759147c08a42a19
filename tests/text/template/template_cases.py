"""Runs cases through our interpreter and through transformers. template_driver.cpp describes a case."""

import copy
import json
import subprocess
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest import mock

from transformers.utils import chat_template_utils

Case = dict[str, Any]

NOW = 1_772_600_000  # a day of one digit, on which %d and %-d differ
QUESTION = [{"role": "user", "content": "Hi"}]


def ours(bin_dir: Path, cases: list[Case]) -> list[dict[str, Any]]:
    lines = "".join(json.dumps({"now": NOW, "messages": QUESTION, **case}) + "\n" for case in cases)
    done = subprocess.run([bin_dir / "template_driver"], input=lines.encode(), capture_output=True, check=True)
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(answers) == len(cases)
    return answers


class FixedClock(datetime):
    @classmethod
    def now(cls, tz: Any = None) -> "FixedClock":
        return cls.fromtimestamp(NOW, tz)


def reference(case: Case) -> str | None:
    """What apply_chat_template gives for a case with a source, or None where it raises."""
    case = copy.deepcopy(case)  # Jinja's indent filter appends to a list before it refuses it
    with mock.patch.object(chat_template_utils, "datetime", FixedClock):
        try:
            texts, _ = chat_template_utils.render_jinja_template(
                [case.get("messages", QUESTION)],
                tools=case.get("tools"),
                chat_template=case["source"],
                add_generation_prompt=case.get("add_generation_prompt", True),
                **{**case.get("special_tokens", {}), **case.get("variables", {})},
            )
        except Exception:
            return None
    return str(texts[0])


def own_text(answer: dict[str, Any]) -> str:
    """The prompt with a NUL in place of each literal range: all that may spell a special token."""
    text = answer["text"].encode()
    for begin, end in reversed(answer["literal"]):
        text = text[:begin] + b"\0" + text[end:]
    return str(text.decode())
