"""The engine's options."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from ._json import to_json, wrong_type
from ._prompts import as_list

if TYPE_CHECKING:
    import argparse

_ALIASES = {
    "max_num_seqs": "max_seqs",
    "max_num_batched_tokens": "max_batch_tokens",
    "enable_prefix_caching": "prefix_cache",
}
_DTYPES = {"auto": None, "float32": "f32", "float": "f32", "bfloat16": "bf16"}
# vLLM's options that cannot change an answer, and mean nothing here.
_IGNORED = {"gpu_memory_utilization", "enforce_eager", "trust_remote_code", "disable_log_stats"}


def _option(kind: type, description: str) -> Any:
    return field(default=None, metadata={"type": kind, "help": description})


@dataclass
class EngineArgs:
    """The options of `LLM` and `LLMEngine`. Those left as None are chosen by the engine."""

    model: str | os.PathLike[str] | None = _option(str, "a Hugging Face name, folder or GGUF file")
    weights: str | None = _option(str, "the precision to run at: f32, bf16, q8, q4 or stored")
    kv_type: str | None = _option(str, "the KV cache's precision: f32, f16, bf16 or q8")
    max_model_len: int | None = _option(int, "the context limit")
    kv_tokens: int | None = _option(int, "the KV pool's size")
    kv_memory: int | str | None = _option(str, "the same in bytes, or such as 2GiB")
    max_seqs: int | None = _option(int, "most requests running at once")
    max_batch_tokens: int | None = _option(int, "most rows in one step")
    prefix_cache: bool | None = _option(bool, "reuse the prefixes of earlier requests")
    steps_per_schedule: int | None = _option(int, "steps that one plan may serve")
    draft: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = _option(
        str, "none, lookup, a drafter's name or folder, or several with commas"
    )
    draft_tokens: int | None = _option(int, "a fixed draft size")
    device: str | None = _option(str, "cpu or cuda")
    threads: int | None = _option(int, "compute threads")
    isa: str | None = _option(str, "the instruction set")
    chat_template: str | None = _option(str, "Jinja source to use instead of the model's")
    seed: int | None = _option(int, "seeds the seeds of the requests that have none")

    @staticmethod
    def add_cli_args(parser: argparse._ActionsContainer) -> Any:
        """Adds a flag for each option to an argument parser or group, and returns it."""
        import argparse

        for option in fields(EngineArgs):
            flag, settings = f"--{option.name.replace('_', '-')}", dict(option.metadata)
            if settings["type"] is bool:
                settings = {"action": argparse.BooleanOptionalAction, "help": settings["help"]}
            parser.add_argument(flag, **settings)
        return parser

    @classmethod
    def from_cli_args(cls, args: argparse.Namespace) -> EngineArgs:
        """Reads the flags that `add_cli_args` added."""
        return cls(**{option.name: getattr(args, option.name, None) for option in fields(cls)})


def read_options(options: dict[str, Any]) -> EngineArgs:
    """Takes vLLM's spellings too."""
    ours: dict[str, Any] = {}
    for given, value in options.items():
        name = _ALIASES.get(given, given)
        if given == "dtype":
            if not isinstance(value, str) or value not in _DTYPES:
                raise ValueError(f"dtype must be one of {list(_DTYPES)}, not {value!r}")
            name, value = "weights", _DTYPES[value]
        if given == "tensor_parallel_size" and value != 1:
            raise ValueError(f"tensor_parallel_size must be 1, not {value!r}")
        if given in _IGNORED or given == "tensor_parallel_size":
            continue
        if name not in EngineArgs.__dataclass_fields__:
            known = ", ".join(EngineArgs.__dataclass_fields__)
            raise TypeError(f"there is no option {given!r}; the options are {known}")
        if value is not None and ours.setdefault(name, value) != value:
            raise ValueError(f"{name} is given twice, in two spellings")
    return EngineArgs(**ours)


def path_text(path: object, name: str) -> str:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str):
        raise wrong_type(name, "a name or a path", path)
    to_json({name: text})
    if "\0" in text:
        raise ValueError(f"{name} has a NUL in it")
    return text


def native_options(args: EngineArgs, own_thread: bool) -> str:
    options = vars(args) | {"own_thread": own_thread}
    del options["model"], options["seed"]
    if isinstance(args.draft, str):
        options["draft"] = args.draft.split(",")
    elif isinstance(args.draft, os.PathLike):
        options["draft"] = [args.draft]
    if args.draft is not None:
        names = as_list(options["draft"], "draft", "a name, a path or a list of them")
        options["draft"] = [path_text(name, "draft") for name in names]
    return to_json(options)
