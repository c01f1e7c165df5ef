"""The engine's options."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._json import to_json, wrong_type
from ._options import option_table
from ._prompts import as_list

if TYPE_CHECKING:
    import argparse

# There are no f16 weights. bf16 takes the same memory, and most checkpoints are stored in it.
_DTYPES = {"auto": None, "float32": "f32", "float": "f32"}
_DTYPES |= dict.fromkeys(["bfloat16", "half", "float16"], "bf16")
# vLLM's options that cannot change an answer, and mean nothing here.
_IGNORED = {"gpu_memory_utilization", "enforce_eager", "trust_remote_code", "disable_log_stats"}
_IGNORED |= {"swap_space", "enable_chunked_prefill"}
# Adapters need no room set aside.
_IGNORED |= {"enable_lora", "max_loras", "max_lora_rank", "max_cpu_loras"}
# A model's files say whether it embeds or scores.
_IGNORED |= {"runner", "task"}
_FLAG_TYPES = {"integer": int, "seed": int, "number": float}


@dataclass
class EngineArgs:
    """The options of `LLM` and `LLMEngine`. Those left as None are chosen by the engine.

    Where the command's flag names a file, as for `chat_template`, the option here is the text.
    """

    # options: engine. Those that src/options declares are written by scripts/write_options.py.
    model: str | os.PathLike[str] | None = None
    """A Hugging Face name, folder or GGUF file."""
    weights: str | None = None
    """The precision to run at. On CUDA the default is `bf16`. If None: q8; stored for a GGUF."""
    kv_type: str | None = None
    """The precision of the KV cache. The default is `f16` with `f32` or `bf16` weights, on CUDA,
    and for models with attention biases (Qwen2). If None: q8 or f16."""
    max_model_len: int | None = None
    """The context limit, in tokens. If None: the model's."""
    kv_tokens: int | None = None
    """The size of the KV cache, in tokens. If None: by free memory."""
    kv_memory: int | str | None = None
    """The size of the KV cache, such as 2GiB. `2G` is the same, and `500MB` is decimal. Give the
    size in tokens or in bytes, not both. If None: by free memory."""
    max_seqs: int | None = None
    """Most requests running at once. A request's choices or beams count as one. If None: 64; 256 on
    CUDA."""
    max_batch_tokens: int | None = None
    """Most tokens in one forward pass. If None: 512; 4096 on CUDA."""
    prefix_cache: bool | None = None
    """Reuse the work done for earlier prompts that start alike."""
    steps_per_schedule: int | None = None
    """Most forward passes between runs of the scheduler. If None: 1; 8 on CUDA."""
    draft: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None
    """None, lookup, mtp or a draft model. `auto` is `lookup`, and also `mtp` where the model has
    its own prediction layer. A draft model is the name or path of a small model or of a draft head;
    see speculation. If None: auto."""
    draft_tokens: int | None = None
    """How many tokens to draft at a time. If None: as many as pay."""
    device: str | None = None
    """Where the model runs. `cuda` needs a build with that back end. If None: cpu."""
    threads: int | None = None
    """Compute threads. The usable cores are the least of physical cores, affinity and cgroup quota.
    If None: the usable cores."""
    isa: str | None = None
    """The instruction set. From the best: `amx`, `avx512` (with VNNI), `avxvnni`, `avx512bw`,
    `avx2`, `i8mm`, `neon` and `reference`. If None: the best present."""
    chat_template: str | None = None
    """The Jinja template for chats. If None: the model's."""
    seed: int | None = None
    """Seeds the seeds of the requests that have none."""
    reasoning_effort: str | None = None
    """How hard a model thinks. A chat may ask for another; see reasoning. If None: the
    template's."""
    template_date: str | None = None
    """A template's date, as YYYY-MM-DD. Some templates print the date, so their answers change at
    midnight unless it is pinned. A chat may pin its own. If None: today, in UTC."""
    lora_modules: str | Sequence[str] | None = None
    """A LoRA adapter. In NAME=PATH, PATH is a PEFT folder or a Hugging Face name, and a request
    picks NAME as its `model`; see adapters."""
    prefix_cache_dir: str | None = None
    """Where to keep prompts' work between runs. See prefixes on disk. If None: nowhere."""
    prefix_cache_disk: int | str | None = None
    """The most to keep in that folder. If None: 8GiB."""
    # end of options

    @staticmethod
    def add_cli_args(parser: argparse._ActionsContainer) -> Any:
        """Adds a flag for each option to an argument parser or group, and returns it."""
        import argparse

        parser.add_argument("--model", help="a Hugging Face name, folder or GGUF file")
        for option in option_table("engine"):
            flag = f"--{option['name'].replace('_', '-')}"
            settings: dict[str, Any] = {"type": _FLAG_TYPES.get(option["type"], str)}
            if option["type"] == "boolean":
                settings = {"action": argparse.BooleanOptionalAction}
            if option["type"] == "texts":
                settings = {"action": "append"}
            words = f": {', '.join(map(str, option['words']))}" if option["words"] else ""
            parser.add_argument(flag, help=option["help"] + words, **settings)
        parser.add_argument("--seed", type=int, help="seeds the seeds of requests that have none")
        return parser

    @classmethod
    def from_cli_args(cls, args: argparse.Namespace) -> EngineArgs:
        """Reads the flags that `add_cli_args` added."""
        return cls(**{option.name: getattr(args, option.name, None) for option in fields(cls)})


def read_options(options: dict[str, Any]) -> EngineArgs:
    """Takes vLLM's spellings too."""
    aliases = {alias: row["name"] for row in option_table("engine") for alias in row["aliases"]}
    ours: dict[str, Any] = {}
    for given, value in options.items():
        name = aliases.get(given, given)
        if given == "dtype":
            value = str(value).removeprefix("torch.") if type(value).__name__ == "dtype" else value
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


def take_model_name(model: object, options: dict[str, Any]) -> str:
    """Folds vLLM's `revision` and `tokenizer` into the name, and removes them from `options`."""
    name = path_text(model, "model")
    tokenizer = options.pop("tokenizer", None)
    if tokenizer is not None and path_text(tokenizer, "tokenizer") != name:
        raise ValueError(f"tokenizer must be the model's own, {name!r}, not {tokenizer!r}")
    revision = options.pop("revision", None)
    if options.pop("tokenizer_revision", None) not in (None, revision):
        raise ValueError("tokenizer_revision must be the same as revision")
    # As in transformers, local files have no revisions.
    if revision is None or Path(name).exists():
        return name
    if "@" in name:
        raise ValueError(f"revision is given twice: {name!r} has one too")
    repository, colon, quant = name.partition(":")
    return f"{repository}@{path_text(revision, 'revision')}{colon}{quant}"


def path_text(path: object, name: str) -> str:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str):
        raise wrong_type(name, "a name or a path", path)
    to_json({name: text})
    if "\0" in text:
        raise ValueError(f"{name} has a NUL in it")
    return text


def _list_names(value: object, option: str) -> list[str]:
    if isinstance(value, str):
        value = value.split(",")
    elif isinstance(value, os.PathLike):
        value = [value]
    names = as_list(value, option, "a name, a path or a list of them")
    return [path_text(name, option) for name in names]


def native_options(args: EngineArgs, own_thread: bool) -> str:
    options: dict[str, Any] = {"own_thread": own_thread}
    for option in option_table("engine"):
        name = option["name"]
        if (value := getattr(args, name)) is not None:
            if name == "prefix_cache_dir":
                value = path_text(value, name)
            options[name] = _list_names(value, name) if option["type"] == "names" else value
    return to_json(options)
