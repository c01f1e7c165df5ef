"""`LLM.choose`: what `paceline batch --choices` does to a file, done to a data frame."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ._cells import arrow_cells, cell_text, unique_names
from ._extension import native
from ._json import to_json, wrong_type
from ._loaded import LoadedModel
from ._prompts import as_list
from ._requests import Request

# Enough to keep any batch full, without holding a large frame's token ids all at once.
_REQUESTS_IN_FLIGHT = 512


class _Answer(NamedTuple):
    output: str | None = None
    probability: float | None = None
    finish_detail: str = "error"
    error: str | None = None


def choose(
    model: LoadedModel,
    frame: Any,
    prompt: str,
    choices: Sequence[str],
    system: str | None,
    progress: Callable[[int, int], None],
) -> Any:
    chooser = _make_chooser(prompt, choices, system)
    names = _column_names(frame)
    columns = [_column(frame, place) for place in chooser.find_columns(names)]
    rows = [[cell_text(cell) for cell in row] for row in zip(*columns, strict=True)]
    if blank := [place for place, row in enumerate(rows) if not "".join(row).strip()]:
        warnings.warn(
            f"every cell that the prompt uses is empty in {len(blank)} of the rows, first at "
            f"position {blank[0]}, so their answers say nothing about them",
            stacklevel=3,
        )
    answers: list[_Answer] = []
    for answer in _answer_rows(model, chooser, rows):
        answers.append(answer)
        progress(len(answers), len(rows))
    return _with_answers(frame, unique_names([*names, *_Answer._fields])[len(names) :], answers)


def _make_chooser(prompt: str, choices: Sequence[str], system: str | None) -> native.Chooser:
    labels = as_list(choices, "choices", "a list of strings")
    texts = [("prompt", prompt), ("system", "" if system is None else system)]
    for name, text in [*texts, *(("each of choices", label) for label in labels)]:
        if not isinstance(text, str):
            raise wrong_type(name, "a string", text)
        to_json({name: text})
    return native.Chooser(prompt, system, labels)


def _answer_rows(
    model: LoadedModel, chooser: native.Chooser, rows: list[list[str]]
) -> Iterator[_Answer]:
    in_flight: deque[list[Request | str]] = deque()
    call_id = model._new_call()
    try:
        for row in rows:
            in_flight.append(_submit(model, chooser, row, call_id))
            if len(in_flight) * len(in_flight[-1]) >= _REQUESTS_IN_FLIGHT:
                yield _answer(chooser, in_flight[0])
                in_flight.popleft()
        while in_flight:
            yield _answer(chooser, in_flight[0])
            in_flight.popleft()
    finally:
        # After Ctrl-C a notebook keeps the traceback, and with it the handles.
        for requests in in_flight:
            for request in requests:
                if isinstance(request, Request):
                    request.handle.cancel()


def _submit(
    model: LoadedModel, chooser: native.Chooser, row: list[str], call_id: int
) -> list[Request | str]:
    """For each label its request, or why it was refused."""
    try:
        to_json({"the row": row})
        prompts, first_scored = chooser.prompts(row, model.get_tokenizer()._native)
    except ValueError as error:
        return [str(error)]
    # The seed is never used, but without one the model's next seed would be.
    params = {
        "max_tokens": 0,
        "seed": 0,
        "prompt_logprobs": 0,
        "prompt_logprobs_from": first_scored,
    }
    return model._try_submit([params | {"prompt": prompt} for prompt in prompts], call_id)


def _answer(chooser: native.Chooser, requests: list[Request | str]) -> _Answer:
    logprobs = []
    for request in requests:
        if isinstance(request, str):
            return _Answer(error=request)
        result = request.result()
        # A request that makes no tokens ends so once its whole prompt is scored.
        if (finish := result.outputs[0].finish_detail) != "max_tokens":
            return _Answer(error=result.error or finish)
        scored = zip(result.prompt_token_ids, result.prompt_logprobs or [], strict=True)
        logprobs.append([position[token].logprob for token, position in scored if position])
    return _Answer(*chooser.choose(logprobs), finish_detail="eos")


# The package needs neither pandas nor Arrow, so a frame is known by what it has.


def _column_names(frame: Any) -> list[str]:
    if hasattr(frame, "append_column"):
        return list(frame.column_names)
    if isinstance(frame, Mapping) or hasattr(frame, "assign"):
        return [str(name) for name in frame]
    raise wrong_type("frame", "a pandas DataFrame, an Arrow table or a dict of columns", frame)


def _column(frame: Any, place: int) -> list[Any]:
    if hasattr(frame, "append_column"):
        return arrow_cells(frame.column(place))
    if isinstance(frame, Mapping):
        return as_list(list(frame.values())[place], "each column", "a list of cells")
    column = frame.iloc[:, place]
    return [None if gap else cell for cell, gap in zip(column.tolist(), column.isna(), strict=True)]


def _with_answers(frame: Any, names: list[str], answers: list[_Answer]) -> Any:
    added = {name: [answer[place] for answer in answers] for place, name in enumerate(names)}
    if isinstance(frame, Mapping):
        return {**frame, **added}
    if hasattr(frame, "assign"):
        return frame.assign(**added)

    import pyarrow

    for (name, cells), kind in zip(added.items(), ["str", "f8", "str", "str"], strict=True):
        frame = frame.append_column(name, pyarrow.array(cells, kind))
    return frame
