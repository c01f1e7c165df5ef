"""Tiny random models, saved by transformers, which is also their oracle."""

import copy
import json
import zlib
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    PretrainedConfig,
    PreTrainedTokenizerFast,
)

SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]

CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)

# No size but the head's is a multiple of a kernel's tile, so every tail is exercised.
TINY_LLAMA = {
    "vocab_size": 301,
    "hidden_size": 72,
    "intermediate_size": 150,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 5000.0,
    "tie_word_embeddings": False,
    "bos_token_id": 1,
    "eos_token_id": 2,
    # Large enough that attention is far from uniform and the logits far from equal.
    "initializer_range": 0.15,
}

_TRAINING_TEXT = """
The quick brown fox jumps over the lazy dog, and then the dog runs after the fox.
Hello there! The user asks a question, the system listens, and the assistant answers in turn.
One engine serves many requests at once; each of them gets the tokens that it would get alone.
"""


def make_tokenizer(vocabulary: int = TINY_LLAMA["vocab_size"]) -> PreTrainedTokenizerFast:
    """A byte-level BPE of at most `vocabulary` tokens, with ChatML's special ones as ids 0 to 2."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary,
        special_tokens=SPECIAL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([_TRAINING_TEXT], trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token="<|im_start|>",
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        chat_template=CHAT_TEMPLATE,
    )


def tiny_config(model_type: str, **settings: object) -> PretrainedConfig:
    # transformers changes the dictionaries that it is given.
    return AutoConfig.for_model(model_type, **copy.deepcopy(TINY_LLAMA | settings))


@torch.no_grad()
def randomise(model: torch.nn.Module, config: PretrainedConfig, seed: int) -> None:
    """A tensor follows from the seed and its name, whatever the version of any library."""
    # These store their norms less 1.
    offset = 1 if config.model_type.startswith(("gemma3", "qwen3_5", "qwen3_next")) else 0
    scalars = [
        named for named in model.named_buffers() if named[0].endswith(("layer_scalar", "bias"))
    ]
    for name, parameter in [*model.named_parameters(), *scalars]:
        dice = np.random.RandomState([seed, zlib.crc32(name.encode())])
        # Norms start as ones and biases as zeros, which would hide one that is skipped or swapped.
        if "norm" in name:
            values = dice.uniform(0.5, 1.5, parameter.shape) - offset * ("linear_attn" not in name)
        elif name.endswith(("layer_scalar", "router.scale", "per_expert_scale", ".D")):
            values = dice.uniform(0.5, 1.5, parameter.shape)
        elif name.endswith("sinks"):
            values = dice.uniform(0, 6, parameter.shape)
        elif name.endswith("A_log"):  # Some heads forget at once, and some remember for long.
            values = dice.uniform(-5, 2, parameter.shape)
        elif name.endswith(("bias", "conv1d.weight", "conv.weight")):
            values = dice.normal(0, 0.5, parameter.shape)
        elif parameter.ndim > 1:
            values = dice.normal(0, config.initializer_range, parameter.shape)
        else:
            continue
        parameter.copy_(torch.from_numpy(values))


def make_tiny_model(
    folder: Path,
    config: PretrainedConfig,
    *,
    seed: int = 0,
    dtype: torch.dtype = torch.float32,
    max_shard_size: int | str = "1GB",
) -> Path:
    """Saves a seeded random model with its tokenizer in `folder`, and returns the folder."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = AutoModelForCausalLM.from_config(config)
    randomise(model, config.get_text_config(), seed)
    model.to(dtype).save_pretrained(folder, max_shard_size=max_shard_size)
    make_tokenizer(config.get_text_config().vocab_size).save_pretrained(folder)
    return folder


def make_tiny_llama(
    folder: Path,
    *,
    seed: int = 0,
    dtype: torch.dtype = torch.float32,
    max_shard_size: int | str = "1GB",
    **config_overrides: object,
) -> Path:
    config = tiny_config("llama", **config_overrides)
    return make_tiny_model(folder, config, seed=seed, dtype=dtype, max_shard_size=max_shard_size)


def edit_json(path: Path, **changes: object) -> None:
    """A field set to `...` is removed."""
    fields = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in fields.items() if value is not ...}))
