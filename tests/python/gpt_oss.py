"""A tiny random gpt-oss, and its GGUF file."""

import gguf_files

GPT_OSS = {
    "gpt-oss": (
        "gpt_oss",
        {
            "hidden_size": 96,
            "intermediate_size": 160,
            "sliding_window": 45,
            "num_local_experts": 5,
            "num_experts_per_tok": 2,
            "rope_scaling": {
                "rope_type": "yarn",
                "factor": 4.0,
                "truncate": False,
                "original_max_position_embeddings": 256,
            },
        },
    )
}


def _split_experts(name, rows, _config):
    """transformers keeps a row for each input, in which gate and up alternate."""
    if name.endswith("sinks"):
        return {f"{name}.weight": rows}
    if ".experts." not in name:
        return {name: rows}
    layer, ending = name.split(".")[2], "bias" if name.endswith("bias") else "weight"
    if ending == "weight":
        rows = rows.swapaxes(1, 2)
    parts = {"gate": rows[:, ::2], "up": rows[:, 1::2]} if "gate_up" in name else {"down": rows}
    return {f"blk.{layer}.ffn_{part}_exps.{ending}": own for part, own in parts.items()}


gguf_files.FAMILIES["gpt_oss"] = gguf_files.Family("gpt-oss", (_split_experts,))
