"""Tiny random models that embed or score, saved by sentence-transformers, which is their oracle."""

from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Dense, Normalize, Transformer
from sentence_transformers.sentence_transformer.modules import Pooling
from tokenizers import Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSequenceClassification,
    PreTrainedTokenizerFast,
)

from tiny_models import make_tokenizer, randomise, tiny_config

WORDS = (Path(__file__).resolve().parents[2] / "bench" / "accuracy.txt").read_text().split()
WIDTH = 72
# Heads of 12 and of 36 end inside a vector, and the latter spans two panels.
SIZES = {
    "vocab_size": 301,
    "hidden_size": WIDTH,
    "intermediate_size": 150,
    "num_hidden_layers": 4,
    "num_attention_heads": 6,
    "max_position_embeddings": 600,
    "initializer_range": 0.15,
}
MODERN = {
    "num_attention_heads": 2,
    "local_attention": 74,
    "global_attn_every_n_layers": 2,
    "global_rope_theta": 900.0,
    "local_rope_theta": 70.0,
    **dict.fromkeys(["pad", "bos", "eos", "cls", "sep"], 0),
}


def word_piece():
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    trainer = trainers.WordPieceTrainer(vocab_size=301, special_tokens=special, show_progress=False)
    tokenizer.train_from_iterator(WORDS, trainer)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    inputs = ["input_ids", "token_type_ids", "attention_mask"]
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="[PAD]", sep_token="[SEP]", model_input_names=inputs
    )


def unigram():
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.pre_tokenizer = pre.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    trainer = trainers.UnigramTrainer(
        vocab_size=290, special_tokens=special, unk_token="<unk>", show_progress=False
    )
    tokenizer.train_from_iterator(WORDS, trainer)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>", sep_token="</s>")


def byte_pairs(single, pair=None):
    tokenizer = make_tokenizer()
    tokenizer.chat_template = None
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single, pair, special_tokens=[("<|im_start|>", 1), ("<|im_end|>", 2)]
    )
    return tokenizer


def config_and_tokenizer(family, **settings):
    if family == "bert":
        return AutoConfig.for_model(family, **SIZES | settings), word_piece()
    if family == "xlm-roberta":
        return AutoConfig.for_model(family, type_vocab_size=1, **SIZES | settings), unigram()
    framed = "<|im_start|> $A <|im_end|>"
    if family == "modernbert":
        own = {key if "_" in key else f"{key}_token_id": value for key, value in MODERN.items()}
        config = AutoConfig.for_model(family, **SIZES | own | settings)
        return config, byte_pairs(framed, f"{framed} $B <|im_end|>")
    config = tiny_config(family, max_position_embeddings=600, **settings)
    return config, byte_pairs("$A <|im_end|>" if family == "qwen3" else framed)


def save_transformer(folder, kind, family, **settings):
    config, tokenizer = config_and_tokenizer(family, **settings)
    model = kind.from_config(config)
    randomise(model, config, seed=0)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if name.endswith("LayerNorm.weight"):
                parameter.copy_(torch.linspace(0.5, 1.5, len(parameter)).roll(len(name)))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def make_embedder(folder, family, pooling, *, after=(), prompts=None, **settings):
    """`pooling` has the arguments of that module, and `after` makes those that follow it."""
    bare = save_transformer(folder / "bare", AutoModel, family, **settings)
    torch.manual_seed(0)
    modules = [Transformer(str(bare), max_seq_length=560), Pooling(WIDTH, **pooling)]
    modules += [make() for make in after]
    model = SentenceTransformer(modules=modules, prompts=prompts, device="cpu")
    model.save(str(folder / "whole"), create_model_card=False)
    return folder / "whole"


def make_reranker(folder, family, **settings):
    kind = AutoModelForSequenceClassification
    return save_transformer(folder, kind, family, num_labels=1, **settings)


QUERY_PROMPT = {"query": "Find the answer to this: "}
EMBEDDERS = {
    "bert": {
        "family": "bert",
        "pooling": {"pooling_mode": "mean", "include_prompt": False},
        "after": [Normalize],
        "prompts": QUERY_PROMPT,
    },
    "xlm-roberta": {
        "family": "xlm-roberta",
        "pooling": {"pooling_mode": "max"},
        "after": [lambda: Dense(WIDTH, 41)],
    },
    "modernbert": {"family": "modernbert", "pooling": {"pooling_mode": "cls"}},
    "qwen3-embedding": {
        "family": "qwen3",
        "pooling": {"pooling_mode": "lasttoken"},
        "after": [Normalize],
        "prompts": QUERY_PROMPT,
    },
    "embeddinggemma": {
        "family": "gemma3_text",
        "pooling": {"pooling_mode": "mean"},
        "after": [
            lambda: Dense(WIDTH, 100, bias=False, activation_function=None),
            lambda: Dense(100, 50, bias=False, activation_function=None),
            Normalize,
        ],
        "prompts": QUERY_PROMPT,
        "use_bidirectional_attention": True,
        "sliding_window": 20,
        "layer_types": ["sliding_attention", "full_attention"],
        "query_pre_attn_scalar": 24,
    },
}
RERANKERS = {
    "bert": {},
    "xlm-roberta": {},
    "modernbert": {
        "classifier_pooling": "mean",
        **dict.fromkeys(["norm_bias", "attention_bias", "mlp_bias", "classifier_bias"], True),
    },
}
