"""The trainer's own prompts: everyday kinds of task, drawn from the grammar in `tasks.txt`."""

import random
import re
from collections import deque
from dataclasses import dataclass
from pathlib import Path

RECENT_PASSAGES = 48
_SLOT = re.compile(r"\{(\w+?)(\d?)\}|\{(\d+)-(\d+)\}")


@dataclass
class Task:
    text: str = ""
    # Whether its answer can serve later tasks as a passage, and whether it quotes one.
    gives_passage: bool = False
    quotes: bool = False


class Tasks:
    def __init__(self) -> None:
        self._rules: dict[str, list[str]] = {}
        self._passages: deque[str] = deque(maxlen=RECENT_PASSAGES)
        for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
            if line.startswith("["):
                choices = self._rules[line.strip("[]")] = []
            elif line and not line.startswith("#"):
                choices += line.replace("\\n", "\n").split("|")

    def add_passage(self, text: str) -> None:
        """An answer may have been cut short, so it is kept up to its last full stop."""
        self._passages.append(text[: text.rfind(".") + 1].strip() or text)

    def draw(self, seed: int) -> Task:
        task = self._expand("prompt", random.Random(seed))
        if task.quotes and not self._passages:
            return self._expand("article", random.Random(seed))
        return task

    def _expand(self, start: str, chance: random.Random) -> Task:
        task = Task()
        kept: dict[str, str] = {}

        def choose(name: str) -> str:
            if name == "passage":
                task.quotes = True
                return chance.choice(self._passages or [""])
            task.gives_passage |= name == "article"
            return _SLOT.sub(fill, chance.choice(self._rules[name]))

        def fill(slot: re.Match[str]) -> str:
            name, digit, least, most = slot.groups()
            if not name:
                return str(chance.randint(int(least), int(most)))
            return kept.setdefault(slot[0], choose(name)) if digit else choose(name)

        task.text = choose(start)
        return task
