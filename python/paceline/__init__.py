"""Paceline: an inference engine for language models.

from paceline import LLM, SamplingParams

llm = LLM("HuggingFaceTB/SmolLM2-360M-Instruct")
for result in llm.generate(["Once upon a time"], SamplingParams(max_tokens=50)):
    print(result.outputs[0].text)
"""

from ._engine_args import EngineArgs
from ._llm import LLM
from ._llm_engine import LLMEngine
from ._streams import MultiStream, Stream
from ._tokenizer import Tokenizer
from .inputs import TextPrompt, TokensPrompt
from .lora.request import LoRARequest
from .outputs import (
    BeamSearchOutput,
    BeamSearchSequence,
    CompletionOutput,
    EmbeddingOutput,
    EmbeddingRequestOutput,
    EngineStats,
    Logprob,
    Piece,
    RequestMetrics,
    RequestOutput,
    ScoringOutput,
    ScoringRequestOutput,
    ToolCall,
)
from .pooling_params import PoolingParams
from .sampling_params import BeamSearchParams, SamplingParams, StructuredOutputsParams

__version__ = "0.1.0"

__all__ = [
    "LLM",
    "BeamSearchOutput",
    "BeamSearchParams",
    "BeamSearchSequence",
    "CompletionOutput",
    "EmbeddingOutput",
    "EmbeddingRequestOutput",
    "EngineArgs",
    "EngineStats",
    "LLMEngine",
    "LoRARequest",
    "Logprob",
    "MultiStream",
    "Piece",
    "PoolingParams",
    "RequestMetrics",
    "RequestOutput",
    "SamplingParams",
    "ScoringOutput",
    "ScoringRequestOutput",
    "Stream",
    "StructuredOutputsParams",
    "TextPrompt",
    "Tokenizer",
    "TokensPrompt",
    "ToolCall",
]
