"""A model that answers a cue with a script, for tests of what is done with a model's words."""

from itertools import pairwise

import torch
from transformers import LlamaForCausalLM

from tiny_models import make_tiny_llama, make_tokenizer

EOS = 2
SIZE = 384


def make_word_script_model(folder, scripts, special=()):
    """`scripts` maps a cue, the last word of a chat, to its answer's words. Each word is one token,
    and alone decides the next, so none may have two successors."""
    tokenizer = make_tokenizer()
    tokenizer.add_tokens(list(special), special_tokens=True)
    every_word = {word for cue, words in scripts.items() for word in [cue, *words]}
    tokenizer.add_tokens(sorted(every_word - set(special)))
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}{% endfor %}"
    sizes = {"vocab_size": SIZE, "hidden_size": SIZE, "num_attention_heads": 4}
    model = LlamaForCausalLM.from_pretrained(make_tiny_llama(folder / "random", **sizes))
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.fill_(1 if "norm" in name else 0)
        model.model.embed_tokens.weight.copy_(torch.eye(SIZE))
        model.lm_head.weight[EOS] = 2
        for cue, words in scripts.items():
            for before, after in pairwise(tokenizer.convert_tokens_to_ids([cue, *words])):
                model.lm_head.weight[after, before] = 4
    model.generation_config.do_sample = False
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
