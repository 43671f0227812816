"""Download a SmolLM2 model and turn it into a Q8_0 GGUF, without PyTorch.

usage: smollm2_to_gguf.py REPOSITORY SCRATCH_DIR OUT.gguf
"""

# These packages exist only in the environment that `with` makes.
# mypy: disable-error-code="import-not-found"
import json
import sys
from pathlib import Path

import gguf
import huggingface_hub
import numpy as np

repository, src, out = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
for file in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
    huggingface_hub.hf_hub_download(repository, file, local_dir=src)
cfg, tok, tok_cfg = (
    json.loads((src / f"{n}.json").read_text()) for n in ("config", "tokenizer", "tokenizer_config")
)
heads, kv_heads = cfg["num_attention_heads"], cfg["num_key_value_heads"]

w = gguf.GGUFWriter(out, "llama")
w.add_name("SmolLM2-Instruct")
w.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
w.add_block_count(cfg["num_hidden_layers"])
w.add_context_length(cfg["max_position_embeddings"])
w.add_embedding_length(cfg["hidden_size"])
w.add_feed_forward_length(cfg["intermediate_size"])
w.add_head_count(heads)
w.add_head_count_kv(kv_heads)
w.add_rope_freq_base(float(cfg["rope_theta"]))
w.add_rope_dimension_count(cfg["hidden_size"] // heads)
w.add_layer_norm_rms_eps(cfg["rms_norm_eps"])

vocab = tok["model"]["vocab"]
control = {t["id"] for t in tok["added_tokens"] if t["special"]}
w.add_tokenizer_model("gpt2")
w.add_tokenizer_pre("smollm")
w.add_token_list(sorted(vocab, key=vocab.get))
w.add_token_types(
    [gguf.TokenType.CONTROL if i in control else gguf.TokenType.NORMAL for i in range(len(vocab))]
)
w.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tok["model"]["merges"]])
w.add_bos_token_id(cfg["bos_token_id"])
w.add_eos_token_id(cfg["eos_token_id"])
w.add_add_bos_token(False)
w.add_chat_template(tok_cfg["chat_template"])

raw = np.memmap(src / "model.safetensors", mode="r")
body = 8 + int.from_bytes(raw[:8].tobytes(), "little")
index = json.loads(raw[8:body].tobytes())
index.pop("__metadata__", None)
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, cfg["num_hidden_layers"])
q8 = gguf.GGMLQuantizationType.Q8_0
for key, info in index.items():
    assert info["dtype"] == "BF16", key
    lo, hi = info["data_offsets"]
    bits = np.array(raw[body + lo : body + hi]).view("<u2").astype("<u4") << 16
    t = bits.view("<f4").reshape(info["shape"])
    # llama.cpp rotates neighbouring rows; the checkpoint keeps each head as two halves.
    n = {"q_proj": heads, "k_proj": kv_heads}.get(key.split(".")[-2])
    if n:
        t = t.reshape(n, 2, -1, t.shape[1]).transpose(0, 2, 1, 3).reshape(t.shape)
    name = names.get_name(key, try_suffixes=(".weight",))
    if t.ndim == 1:
        w.add_tensor(name, t)
    else:
        w.add_tensor(name, gguf.quants.quantize(t, q8), raw_dtype=q8)

w.write_header_to_file()
w.write_kv_data_to_file()
w.write_tensors_to_file()
w.close()
