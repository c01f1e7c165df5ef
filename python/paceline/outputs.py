"""What the engine gives back."""

from dataclasses import dataclass, field

__all__ = [
    "BeamSearchOutput",
    "BeamSearchSequence",
    "CompletionOutput",
    "EmbeddingOutput",
    "EmbeddingRequestOutput",
    "EngineStats",
    "Logprob",
    "Piece",
    "RequestMetrics",
    "RequestOutput",
    "ScoringOutput",
    "ScoringRequestOutput",
    "ToolCall",
]


@dataclass
class Logprob:
    """The model's own logprob of a token, before penalties and filters."""

    logprob: float
    rank: int | None
    """1 is the likeliest. None for a chosen token that is not among the alternatives."""
    decoded_token: str


@dataclass
class ToolCall:
    """A call that the model made to one of a chat's tools."""

    name: str
    arguments: str
    """JSON."""


@dataclass
class CompletionOutput:
    """One choice of a request."""

    index: int
    text: str = ""
    """Without EOS or the stop string."""
    token_ids: list[int] = field(default_factory=list)
    """With EOS."""
    logprobs: list[dict[int, Logprob]] | None = None
    """If asked for: at each position, the chosen token and then the alternatives."""
    score: float | None = None
    """A beam's score, with its length penalty. Otherwise as `cumulative_logprob`."""
    finish_reason: str | None = None
    """OpenAI's: stop, length or tool_calls."""
    finish_detail: str | None = None
    """eos, stop_string, stop_token, max_tokens, context_full, out_of_memory, cancelled or error."""
    tool_calls: list[ToolCall] = field(default_factory=list)
    stop_reason: int | str | None = None
    """The stop string or stop token that ended it. None for EOS and for any other end."""

    @property
    def cumulative_logprob(self) -> float | None:
        """The sum over the tokens, if logprobs were asked for."""
        if self.logprobs is None:
            return None
        pairs = zip(self.logprobs, self.token_ids, strict=True)
        return sum(position[token].logprob for position, token in pairs)


@dataclass
class RequestMetrics:
    """A request's timings, counted from when it was queued, and its speculation."""

    first_token_seconds: float | None = None
    seconds: float = 0.0
    accepted_draft_tokens: int = 0
    rejected_draft_tokens: int = 0
    queue_seconds: float | None = None
    """Until its first step."""

    @property
    def acceptance_rate(self) -> float | None:
        """The share of the drafted tokens that were kept. None if there were none."""
        drafted = self.accepted_draft_tokens + self.rejected_draft_tokens
        return self.accepted_draft_tokens / drafted if drafted else None


@dataclass
class RequestOutput:
    """A request's result. Until it is `finished`, only the first three fields are filled."""

    request_id: str
    prompt: str | None
    """For a chat, as its template wrote it. None for token ids."""
    outputs: list[CompletionOutput]
    finished: bool = False
    prompt_token_ids: list[int] = field(default_factory=list)
    prompt_logprobs: list[dict[int, Logprob] | None] | None = None
    """If asked for. The first token has none."""
    seed: int | None = None
    num_cached_tokens: int = 0
    """Prompt tokens that the prefix cache served."""
    metrics: RequestMetrics = field(default_factory=RequestMetrics)
    error: str | None = None
    """The cause, where a choice's `finish_detail` is "error"."""


@dataclass
class Piece:
    """What one choice has gained since its last piece. The pieces add up to the choice."""

    index: int
    """Which choice."""
    text: str
    token_ids: list[int]
    logprobs: list[dict[int, Logprob]] | None
    drafted: list[bool]
    """For each token, whether a drafter had guessed it."""
    finish_reason: str | None
    finish_detail: str | None
    """Set on a choice's last piece."""


@dataclass
class EmbeddingOutput:
    """A text's vector."""

    embedding: list[float]


@dataclass
class EmbeddingRequestOutput:
    """What `LLM.embed` gives for one text."""

    request_id: str
    outputs: EmbeddingOutput
    prompt_token_ids: list[int]


@dataclass
class ScoringOutput:
    """How well a document answers a query. Higher is better."""

    score: float


@dataclass
class ScoringRequestOutput:
    """What `LLM.score` gives for one document."""

    request_id: str
    outputs: ScoringOutput
    prompt_token_ids: list[int]


@dataclass
class BeamSearchSequence:
    """One beam. As in vLLM, `tokens` and `text` start with the prompt."""

    tokens: list[int]
    text: str
    cum_logprob: float
    score: float
    finish_reason: str | None


@dataclass
class BeamSearchOutput:
    """One prompt's beams, best first."""

    sequences: list[BeamSearchSequence]


@dataclass
class EngineStats:
    """Totals since the engine started, and its load right now."""

    prompt_tokens: int
    cached_tokens: int
    generated_tokens: int
    steps: int
    rows: int
    preemptions: int
    drafted_tokens: int
    accepted_tokens: int
    running_requests: int
    waiting_requests: int
    kv_tokens: int
    kv_tokens_held: int
