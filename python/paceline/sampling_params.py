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
    """

    n: int = 1
    """How many choices to return."""
    max_tokens: int | None = 16
    """As in vLLM. None runs to the context limit."""
    min_tokens: int = 0
    seed: int | None = None
    """None takes a fresh one, which the result reports."""

    temperature: float | None = None
    """0 is greedy."""
    top_k: int | None = None
    top_k_ties: Literal["keep", "exact"] = "keep"
    top_p: float | None = None
    min_p: float | None = None

    repetition_penalty: float | None = None
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: Mapping[int, float] | None = None
    no_repeat_ngram_size: int = 0

    stop: str | Sequence[str] | None = None
    stop_token_ids: Sequence[int] | None = None
    include_stop_str_in_output: bool = False
    ignore_eos: bool = False
    structured_outputs: StructuredOutputsParams | None = None

    logprobs: int | None = None
    """Gives each token's logprob, and this many of the likeliest alternatives."""
    prompt_logprobs: int | None = None
    """The same for the prompt. With max_tokens=0 the request only scores its prompt."""

    num_beams: int = 1
    """Above 1 is beam search as in transformers, which returns the best `n`."""
    num_beam_groups: int = 1
    diversity_penalty: float = 0.0
    length_penalty: float = 1.0
    early_stopping: bool | Literal["never"] = False

    draft_tokens: int | None = None
    """A fixed draft size; 0 turns drafting off. It changes the speed, never the tokens."""
    prediction: str | None = None
    """Text that the output is expected to resemble, such as a file to be edited. Only for speed."""
    cache_salt: str | None = None
    """Requests with different salts share no cached prefix."""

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
