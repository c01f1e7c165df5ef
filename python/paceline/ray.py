"""Batch inference over many machines, as a stage of Ray Data. Needs the extra `ray`."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

try:
    import pyarrow
    import ray.data
except ImportError as error:
    raise ImportError("paceline.ray needs Ray Data: pip install 'ray[data]'") from error

from ._engine_args import native_options, path_text, read_options
from ._json import wrong_type
from ._llm import LLM
from ._prompts import params_fields, prompt_fields
from ._requests import Request
from .sampling_params import SamplingParams

__all__ = ["Stage", "generate"]

_COLUMNS = {
    "output": pyarrow.string(),
    "output_token_ids": pyarrow.list_(pyarrow.int32()),
    "finish_detail": pyarrow.string(),
    "error": pyarrow.string(),
}
# While one batch waits for its longest row, the rows of the others keep the engine full.
_BATCHES_AT_ONCE = 4


class Stage:
    """A class for `Dataset.map_batches`: one engine an actor. Overlapping calls share its batch.

    A row has `prompt` (text or token ids) or `messages`, and may have `sampling_params`, a dict
    or JSON object that overrides the stage's. It gains `output`, `output_token_ids`,
    `finish_detail` and `error`. A bad row gets only an `error`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        sampling_params: SamplingParams | None = None,
        **options: Any,
    ) -> None:
        """`options` are those of `LLM`."""
        _check_stage(sampling_params, options)
        self._params = sampling_params or SamplingParams()
        self._llm = LLM(model, **options)

    def __call__(self, batch: Any) -> Any:
        """Takes an Arrow table or a dict of columns, and gives the same kind back."""
        is_table = isinstance(batch, pyarrow.Table)
        if not is_table and not isinstance(batch, Mapping):
            raise wrong_type("batch", "of the batch_format 'pyarrow' or 'numpy'", batch)
        names = batch.column_names if is_table else list(batch)
        if "prompt" not in names and "messages" not in names:
            raise ValueError(f"the dataset needs a column prompt or messages, but has {names}")
        if taken := sorted(_COLUMNS.keys() & names):
            raise ValueError(f"the dataset already has the column {taken[0]}: rename it")

        cells = {
            name: batch[name].to_pylist() if is_table else batch[name]
            for name in ("prompt", "messages", "sampling_params")
            if name in names
        }
        rows = (dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True))
        call_id = self._llm._new_call()
        requests = [self._submit(row, call_id) for row in rows]
        results = [_result_cells(request) for request in requests]
        # Typed, so that a batch with no errors has the schema of one with some.
        columns = {
            name: pyarrow.array([result.get(name) for result in results], kind)
            for name, kind in _COLUMNS.items()
        }
        if not is_table:
            return {**batch, **columns}
        for name, column in columns.items():
            batch = batch.append_column(name, column)
        return batch

    def _submit(self, row: dict[str, Any], call_id: int) -> Request | str:
        try:
            row = _without_nulls(row)
            params = self._row_params(row.pop("sampling_params", {}))
            if not isinstance(row.get("prompt", ""), str):
                row["prompt_token_ids"] = row.pop("prompt")
            return self._llm._submit_one(params_fields(params) | prompt_fields(row), call_id)
        except (TypeError, ValueError, RecursionError) as error:
            return str(error)

    def _row_params(self, overrides: Any) -> SamplingParams:
        if isinstance(overrides, str):
            try:
                overrides = json.loads(overrides or "{}")
            except ValueError as error:
                raise ValueError(f"sampling_params is not valid JSON: {error}") from None
        if not isinstance(overrides, Mapping):
            raise wrong_type("sampling_params", "a dict or a JSON object", overrides)
        params = replace(self._params, **overrides) if overrides else self._params
        _check_one_choice(params)
        return params


def generate(
    dataset: ray.data.Dataset,
    model: str | os.PathLike[str],
    sampling_params: SamplingParams | None = None,
    *,
    actors: int,
    threads: int,
    batch_size: int = 64,
    ray_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> ray.data.Dataset:
    """Adds a `Stage` to the dataset, set up so that every actor's batch stays full.

    Each of `actors` runs an engine of `threads` threads on four batches at once. `ray_options`,
    such as `num_gpus`, go to `map_batches`, and `options` to `LLM`.
    """
    if not isinstance(dataset, ray.data.Dataset):
        raise wrong_type("dataset", "a Ray Dataset", dataset)
    for name, count in {"actors": actors, "threads": threads, "batch_size": batch_size}.items():
        if not isinstance(count, int):
            raise wrong_type(name, "an integer", count)
        if count < 1:
            raise ValueError(f"{name} must be at least 1, but is {count}")
    _check_stage(sampling_params, options)

    pool = ray.data.ActorPoolStrategy(
        size=actors,
        max_concurrent_calls_per_actor=_BATCHES_AT_ONCE,
        max_tasks_in_flight_per_actor=_BATCHES_AT_ONCE,
        enable_true_multi_threading=True,
    )
    # Actors that reserved every CPU would leave none to read their input, and wait for ever.
    placement = {"num_cpus": threads - 1, **(ray_options or {})}
    # Ray hands out whole blocks, and runs the batches of one block in turn.
    return dataset.repartition(target_num_rows_per_block=batch_size).map_batches(
        Stage,
        fn_constructor_args=(path_text(model, "model"), sampling_params),
        fn_constructor_kwargs={"threads": threads, **options},
        batch_size=batch_size,
        batch_format="pyarrow",
        compute=pool,
        **placement,
    )


def _check_stage(params: SamplingParams | None, options: dict[str, Any]) -> None:
    params_fields(params)
    _check_one_choice(params or SamplingParams())
    # These become part of the model's name.
    of_name = ("revision", "tokenizer", "tokenizer_revision")
    args = read_options({name: value for name, value in options.items() if name not in of_name})
    native_options(args, own_thread=True)
    if args.seed is not None:
        raise ValueError("seed belongs in sampling_params: rows reach an engine in no fixed order")


def _check_one_choice(params: SamplingParams) -> None:
    if params.n != 1:
        raise ValueError(f"n must be 1, since a row has one output, but is {params.n}")


def _without_nulls(value: Any) -> Any:
    """Arrow gives each dict of a column all the others' keys, as nulls. NumPy's null is NaN."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, Mapping):
        items = ((key, _without_nulls(item)) for key, item in value.items())
        return {key: item for key, item in items if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value


def _result_cells(request: Request | str) -> dict[str, Any]:
    if isinstance(request, str):
        return {"error": request}
    result = request.result()
    (choice,) = result.outputs
    return {
        "output": choice.text,
        "output_token_ids": choice.token_ids,
        "finish_detail": choice.finish_detail,
        "error": result.error,
    }
