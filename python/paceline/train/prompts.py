"""The prompts to answer: the user's, or the trainer's own."""

import hashlib
import random
from collections.abc import Mapping
from dataclasses import dataclass

from .engine import Engine, Recording, RefusalError
from .errors import TrainingError
from .prompt_file import Prompt, user_message
from .target import Target
from .tasks import Task, Tasks

LONGEST_PROMPT = 2048
HELD_OUT_EVERY = 13
MOST_HELD_OUT = 32


@dataclass(frozen=True)
class Question:
    # The part of a request that holds the prompt.
    fields: Mapping[str, object]
    held_out: bool
    # A line of the user's file, or else a task of our own.
    line: int = 0
    task: Task | None = None


class Prompts:
    def __init__(self, target: Target, given: Mapping[int, Prompt] | None) -> None:
        self._has_template = target.opening is not None
        self._longest = min(LONGEST_PROMPT, target.context // 2)
        self._tasks = Tasks()
        distinct = {str(prompt): (line, prompt) for line, prompt in (given or {}).items()}
        self._given = [distinct[key] for key in sorted(distinct)]
        random.Random(0).shuffle(self._given)
        self._again = [entry for i, entry in enumerate(self._given) if not _is_held_out(i)]
        digest = hashlib.sha256(str(sorted(distinct)).encode()).hexdigest()
        self.fingerprint = digest[:16] if given else ""

    def check_longest(self, engine: Engine) -> None:
        """The user's likeliest prompt to be refused, before any time is spent."""
        if self._given:
            line, prompt = max(self._given, key=lambda entry: len(str(entry[1])))
            question = Question(self._fields(prompt), held_out=False, line=line)
            try:
                self.hear(question, engine.read(question.fields))
            except RefusalError as error:
                self.hear_refusal(question, error)

    def question(self, number: int) -> Question:
        """This place of an endless sequence. Prompts that are not held out may come again."""
        if not self._given:
            task = self._tasks.draw(number)
            # Cut to what is likely to fit, in characters. The end holds the question.
            text = task.text[-self._longest * (1 if self._longest < LONGEST_PROMPT else 3) :]
            return Question(self._fields(user_message(text)), _is_held_out(number), task=task)
        is_new = number < len(self._given)
        line, prompt = self._given[number] if is_new else self._again[number % len(self._again)]
        return Question(self._fields(prompt), is_new and _is_held_out(number), line)

    def hear(self, question: Question, recording: Recording) -> None:
        if question.line and recording.prompt_length > self._longest:
            raise TrainingError(
                f"the prompt on line {question.line} has {recording.prompt_length} tokens; "
                f"the limit is {self._longest}"
            )
        if question.task and question.task.gives_passage and not question.held_out:
            self._tasks.add_passage(recording.answer)

    def hear_refusal(self, question: Question, error: RefusalError) -> None:
        """One of our own is passed over."""
        if question.line:
            raise TrainingError(f"the prompt on line {question.line} is refused: {error}")

    def _fields(self, prompt: Prompt) -> dict[str, object]:
        if isinstance(prompt, str):
            return {"prompt": prompt}
        if self._has_template:
            return {"messages": prompt}
        return {"prompt": "\n\n".join(message["content"] for message in prompt)}


def _is_held_out(number: int) -> bool:
    return number % HELD_OUT_EVERY == 0 and number < HELD_OUT_EVERY * MOST_HELD_OUT
