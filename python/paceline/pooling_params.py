"""How to embed or to score."""

from dataclasses import dataclass

__all__ = ["PoolingParams"]


@dataclass(kw_only=True, slots=True)
class PoolingParams:
    """The fields of a request to /v1/embeddings or /v1/rerank. They are checked on use."""

    # options: pooling. Those that src/options declares are written by scripts/write_options.py.
    truncate_prompt_tokens: int | None = None
    """Cut each input to this many tokens. -1 is the context limit. The start is kept, and special
    tokens are counted. If None: a longer input is refused."""
    dimensions: int | None = None
    """Keep only the first numbers of a vector. It suits models that were trained for it. If None:
    all."""
    normalize: bool | None = None
    """Scale a vector to a length of 1. That comes after `dimensions`. If None: as the model's files
    say."""
    prompt_name: str | None = None
    """One of the model's own instructions. Every model takes `query` and `document`, though they
    may be empty. If None: the model's default, if it has one."""
    instruction: str | None = None
    """An instruction of your own. It goes before the text or the query. For Qwen3-Reranker it is
    the task."""
    # end of options
