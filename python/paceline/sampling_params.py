"""How to decode."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from ._extension import native
from ._json import to_json, wrong_type

__all__ = ["BeamSearchParams", "SamplingParams", "StructuredOutputsParams"]


@dataclass(kw_only=True, slots=True)
class StructuredOutputsParams:
    """A form that the output must have. Give one field."""

    json: str | Mapping[str, Any] | None = None
    """A JSON schema."""
    regex: str | None = None
    choice: Sequence[str] | None = None
    json_object: bool | None = None


@dataclass(kw_only=True, slots=True)
class SamplingParams:
    """How to decode. The fields are those of a request to `paceline batch` or the server.

    A sampling field left as None takes the model's generation_config.json. A wrong value raises
    ValueError or TypeError at once, or, if it was assigned later, when the request is submitted.
    `max_tokens` is 16 unless it is given, as in vLLM.
    """

    # options: sampling. Those that src/options declares are written by scripts/write_options.py.
    n: int = 1
    """How many choices to return. They share one prefill, and choice *i* is the same whatever `n`
    is."""
    max_tokens: int | None = 16
    """Most tokens in an answer. With 0, the request only computes or scores its prompt. -1 is no
    limit. If None: up to the context limit."""
    min_tokens: int = 0
    """Fewest tokens in an answer. At most `max_tokens`. Until then EOS and stop tokens are banned,
    and stop strings are passed over."""
    seed: int | None = None
    """The same seed gives the same answer. The result reports it. A fresh one is below 2^53. If
    None: a fresh one."""
    temperature: float | None = None
    """0 always takes the likeliest token. So does anything below 1e-5. If None: the model's, or
    1."""
    top_k: int | None = None
    """Keep this many of the likeliest tokens. 0 and -1 keep all. If None: the model's, or off."""
    top_k_ties: Literal["keep", "exact"] = "keep"
    """What `top_k` does with tokens that tie. `keep` keeps every token tied with the k-th, and
    `exact` keeps exactly k, lowest ids first."""
    top_p: float | None = None
    """Keep the likeliest tokens that sum to this. Tokens tied at the border all survive, and so
    does the likeliest. If None: the model's, or off."""
    min_p: float | None = None
    """Keep tokens of at least this times the best. If None: the model's, or off."""
    repetition_penalty: float | None = None
    """Above 1 discourages tokens already seen. As in transformers, it counts the prompt and the
    output. If None: the model's, or 1."""
    presence_penalty: float = 0.0
    """Taken from the logit of a token that the output has. As at OpenAI."""
    frequency_penalty: float = 0.0
    """Taken from a token's logit for each time that the output has it. As at OpenAI."""
    logit_bias: Mapping[int, float] | None = None
    """What to add to the logits of these token ids."""
    no_repeat_ngram_size: int = 0
    """Ban any n-gram of this size that the prompt or the output already has. 0 bans none."""
    stop: str | Sequence[str] | None = None
    """End an answer at this text. The answer ends before the match. A stream holds back text that
    may begin one."""
    stop_token_ids: Sequence[int] | None = None
    """End an answer at any of these tokens. The token is in `token_ids`, and not in the text."""
    include_stop_str_in_output: bool = False
    """Keep the stop string or stop token in the text."""
    ignore_eos: bool = False
    """Go on past the model's end token. That is any EOS id in `generation_config.json` or
    `config.json`, and the tokenizer's own."""
    structured_outputs: StructuredOutputsParams | None = None
    """A form that the output must have."""
    logprobs: int | None = None
    """Give each token's logprob, and this many of the likeliest alternatives. In a chat request it
    is `logprobs: true` with `top_logprobs`. If None: off."""
    prompt_logprobs: int | None = None
    """As `logprobs`, for the prompt's tokens. In a JSON request it is `echo` with `logprobs`. If
    None: off."""
    num_beams: int = 1
    """Above 1 is beam search, which returns the best `n`."""
    num_beam_groups: int = 1
    """How many groups of beams are kept unlike each other. It must divide `num_beams`."""
    diversity_penalty: float = 0.0
    """What a group pays for a token that an earlier group chose. Above 0 exactly when there are
    groups."""
    length_penalty: float = 1.0
    """A beam's score is divided by its length to this power."""
    early_stopping: bool | Literal["never"] = False
    """When a beam search ends, as in transformers."""
    draft_tokens: int | None = None
    """How many tokens to draft at a time; 0 turns drafting off. It changes the speed, never the
    tokens. If None: the engine decides."""
    prediction: str | None = None
    """Text that the output is expected to resemble, such as a file to be edited. Only for speed."""
    cache_salt: str | None = None
    """Requests with different salts share no cached prefix."""
    thinking_token_budget: int | None = None
    """Close the model's thinking after this many tokens. The answer follows. If None: no limit."""
    prompt_logprobs_from: int = 1
    """The index of the first token that `prompt_logprobs` scores. Those before it may come from the
    prefix cache. Only in C++ and Python."""
    bad_words: str | Sequence[str] | None = None
    """Never write these. As in vLLM, a word's last token is banned after its others, with or
    without a space before it. Other tokens may still spell it."""
    allowed_token_ids: Sequence[int] | None = None
    """Draw only from these tokens. Not with beams or structured output. An empty list allows
    all."""
    # end of options

    def __post_init__(self) -> None:
        native.check_params(to_json({"prompt": "", **self._request_fields()}))

    def _request_fields(self) -> dict[str, Any]:
        given = _set_fields(self)
        if isinstance(self.structured_outputs, StructuredOutputsParams):
            given["structured_outputs"] = _set_fields(self.structured_outputs)
        if isinstance(self.prediction, str):
            given["prediction"] = {"type": "content", "content": self.prediction}
        if self.logit_bias is not None:
            if not isinstance(self.logit_bias, Mapping):
                raise wrong_type("logit_bias", "a dict from token ids to numbers", self.logit_bias)
            given["logit_bias"] = {str(token): bias for token, bias in self.logit_bias.items()}
        return given


@dataclass(slots=True)
class BeamSearchParams:
    """For `LLM.beam_search`. `SamplingParams(num_beams=...)` has more settings."""

    beam_width: int
    max_tokens: int
    ignore_eos: bool = False
    temperature: float = 0.0
    length_penalty: float = 1.0
    include_stop_str_in_output: bool = False

    def __post_init__(self) -> None:
        self._sampling_params()

    def _sampling_params(self) -> SamplingParams:
        try:
            SamplingParams(num_beams=self.beam_width)
        except (TypeError, ValueError) as error:
            raise type(error)(str(error).replace("num_beams", "beam_width")) from None
        given = _set_fields(self)
        width = given.pop("beam_width", 1)
        return SamplingParams(num_beams=width, n=width, logprobs=0, **given)


def _set_fields(params: Any) -> dict[str, Any]:
    values = ((field.name, getattr(params, field.name)) for field in fields(params))
    return {name: value for name, value in values if value is not None}
