"""Random heads in their publishers' layouts, computed by transformers' own modules.

Each is made for a target. `read` shows it a text; `state(length, path)` is then what its last
matrix gets after so many true tokens and these guesses.
"""

import json

import torch
from safetensors.torch import save_file
from torch import nn
from transformers import AutoConfig, Gemma4AssistantConfig, Gemma4AssistantForCausalLM
from transformers.models.muse_glimmer_assistant import MuseGlimmerAssistantModel
from transformers.models.qwen3 import modeling_qwen3 as qwen3

from gemma4 import COMMON
from tiny_models import randomise, tiny_config

BLOCK = 5
MASK = 7


def as_stored(states):
    return states.bfloat16().float()


def hidden_states(target, tokens):
    return target(torch.tensor([tokens]), output_hidden_states=True).hidden_states


def write(folder, config, tensors):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file({name: t.clone() for name, t in tensors.items()}, folder / "model.safetensors")
    return folder


def layer_settings(target, **changes):
    return {
        "vocab_size": target.config.vocab_size,
        "hidden_size": target.config.hidden_size,
        "intermediate_size": 100,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "rms_norm_eps": 1e-5,
        "rope_parameters": {"rope_type": "default", "rope_theta": 700.0},
        "max_position_embeddings": 2048,
        "initializer_range": 0.1,
    } | changes


class QwenEagle3(nn.Module):
    """With norms on queries and keys, biases, a window that is switched off, and no `lm_head`."""

    LAYERS = (1, 2, 3)

    def __init__(self, target):
        super().__init__()
        self.settings = layer_settings(target, num_hidden_layers=1, attention_bias=True)
        config = AutoConfig.for_model("qwen3", **self.settings, attn_implementation="sdpa")
        width = config.hidden_size
        self.fc = nn.Linear(3 * width, width, bias=False)
        self.layers = nn.ModuleList([qwen3.Qwen3DecoderLayer(config, 0)])
        self.layers[0].hidden_norm = qwen3.Qwen3RMSNorm(width, 1e-5)
        self.norm = qwen3.Qwen3RMSNorm(width, 1e-5)
        attention = self.layers[0].self_attn
        for name in ("q_proj", "k_proj", "v_proj"):
            setattr(attention, name, nn.Linear(2 * width, getattr(attention, name).out_features))
        self.rotary = qwen3.Qwen3RotaryEmbedding(config)
        randomise(self, config, seed=1)
        self.target = (target,)  # Not one of its modules.
        self.lm_head = target.lm_head.weight.data

    def save(self, folder):
        own = {"model_type": "qwen3", "sliding_window": 9, "use_sliding_window": False}
        config = {
            "speculators_model_type": "eagle3",
            "draft_vocab_size": self.settings["vocab_size"],
            "eagle_aux_hidden_state_layer_ids": self.LAYERS,
            "transformer_layer_config": self.settings | own,
        }
        return write(folder, config, self.state_dict())

    def read(self, tokens):
        states = hidden_states(self.target[0], tokens)
        self.tokens = tokens
        self.inputs = self.fc(as_stored(torch.cat([states[i] for i in self.LAYERS], dim=-1)))

    def state(self, length, path):
        layer, text = self.layers[0], torch.tensor([self.tokens[1:length] + path])
        inputs = self.inputs[:, : length - 1]
        for count in range(length - 1, length + len(path)):
            embedded = self.target[0].get_input_embeddings()(text[:, :count])
            both = torch.cat([layer.input_layernorm(embedded), layer.hidden_norm(inputs)], dim=-1)
            angles = self.rotary(both, torch.arange(count)[None])
            last = (inputs + layer.self_attn(both, angles, None)[0])[:, -1:]
            last = last + layer.mlp(layer.post_attention_layernorm(last))
            inputs = torch.cat([inputs, last], dim=1)
        return self.norm(last)[0, 0]


class DFlash:
    """transformers has it under the name of one model's assistant."""

    def __init__(self, target, layers=(0, 2), window=None, causal=True):
        kinds = ["full_attention", "sliding_attention" if window else "full_attention"]
        self.settings = layer_settings(target, num_hidden_layers=2, layer_types=kinds)
        self.settings |= {"sliding_window": window} if window else {}
        config = AutoConfig.for_model(
            "muse_glimmer_assistant",
            **self.settings,
            target_layer_ids=list(layers),
            attn_implementation="eager",
        )
        self.model = MuseGlimmerAssistantModel(config)
        randomise(self.model, config, seed=2)
        self.target, self.layers, self.window, self.causal = target, layers, window, causal
        self.lm_head = target.lm_head.weight.data

    def save(self, folder, layout="authors", **changes):
        tensors = {
            name.replace("encoder.output_norm_enc", "hidden_norm").removeprefix("encoder."): tensor
            for name, tensor in self.model.state_dict().items()
        }
        if not self.lm_head.equal(self.target.lm_head.weight):
            tensors["lm_head.weight"] = self.lm_head
        layers = self.settings | {"model_type": "qwen3", "use_sliding_window": bool(self.window)}
        if layout == "authors":
            own = {"mask_token_id": MASK, "target_layer_ids": self.layers}
            config = layers | {"dflash_config": own}
        else:
            config = {
                "speculators_model_type": "dflash",
                "transformer_layer_config": layers,
                "draft_vocab_size": len(self.lm_head),
                "aux_hidden_state_layer_ids": [layer + 1 for layer in self.layers],
                "mask_token_id": MASK,
                "sliding_window_non_causal": not self.causal,
            }
        return write(folder, config | {"block_size": BLOCK} | changes, tensors)

    def read(self, tokens):
        states = hidden_states(self.target, tokens)
        self.tokens = tokens
        self.features = as_stored(torch.cat([states[i + 1] for i in self.layers], dim=-1))

    def state(self, length, path):
        block = torch.tensor([[self.tokens[length - 1]] + [MASK] * (BLOCK - 1)])
        key = torch.arange(length - 1 + BLOCK)
        query, window = key[-BLOCK:, None], self.window or 0
        seen = (key <= query) & (key > query - window) if self.causal else key >= query[0] - window
        masks = {"full_attention": None, "sliding_attention": torch.where(seen, 0, -1e9)}
        embedded = self.target.get_input_embeddings()(block)
        rows = self.model(embedded, self.features[:, : length - 1], masks).last_hidden_state
        return rows[0, 1 + len(path)]


class Assistant:
    def __init__(self, target, clusters=0):
        shared = ("vocab_size", "max_position_embeddings", "attention_k_eq_v")
        settings = COMMON | {key: getattr(target.config, key) for key in shared}
        wide = target.config.per_layer_config[-1].num_key_value_heads
        own = {"hidden_size": 96, "num_attention_heads": 4, "num_global_key_value_heads": wide}
        own |= {"vocab_size_per_layer_input": 0, "num_kv_shared_layers": 4}
        config = Gemma4AssistantConfig(
            text_config=tiny_config("gemma4_text", **settings | own),
            backbone_hidden_size=target.config.hidden_size,
            use_ordered_embeddings=clusters > 0,
            num_centroids=clusters or 2048,
            centroid_intermediate_top_k=3,
        )
        self.model = Gemma4AssistantForCausalLM(config).eval()
        randomise(self.model, config.text_config, seed=3)
        if clusters:
            order = torch.randperm(settings["vocab_size"], generator=torch.manual_seed(0))
            self.model.masked_embedding.token_ordering.copy_(order)
        self.target = target
        self.lm_head = self.model.lm_head.weight.data

    def save(self, folder):
        self.model.lm_head.weight.data = self.lm_head
        self.model.save_pretrained(folder)
        return folder

    def read(self, tokens):
        self.tokens = tokens
        self.final = as_stored(hidden_states(self.target, tokens)[-1])
        self.shared = {}
        own = self.target.config.num_hidden_layers - self.target.config.num_kv_shared_layers
        # The engine makes these from the lender's input as it is stored.
        for index in (own - 2, own - 1):
            norm = self.target.model.layers[index].input_layernorm
            with norm.register_forward_pre_hook(lambda _, inputs: as_stored(inputs[0])):
                outputs = self.target(torch.tensor([tokens]), return_shared_kv_states=True)
            kind = self.target.config.layer_types[index]
            self.shared[kind] = outputs.shared_kv_states[kind]

    def run(self, length, path):
        """As transformers' candidate generator calls it."""
        shared = {k: tuple(t[:, :, : length - 1] for t in kv) for k, kv in self.shared.items()}
        state = self.final[:, length - 2 : length - 1]
        for token in [self.tokens[length - 1], *path]:
            embedded = self.target.get_input_embeddings()(torch.tensor([[token]]))
            outputs = self.model(
                inputs_embeds=torch.cat([embedded, state], dim=-1),
                position_ids=torch.tensor([[length - 1]]),
                shared_kv_states=shared,
                output_hidden_states=True,
            )
            state = outputs.last_hidden_state
        return outputs

    def state(self, length, path):
        return self.run(length, path).hidden_states[-1][0, 0]
