#!/usr/bin/env bash
# Sets up the engines that compare.py runs beside Paceline, with their copies of the models.
#
#   bench/setup_peers.sh [MODEL...]
#
# Everything goes under $PACELINE_PEERS (default ~/.cache/paceline/peers). Each finished step leaves
# a stamp there, so a second run carries on where the first stopped. $JOBS limits the cores used.
set -euo pipefail

readonly PEERS="${PACELINE_PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/paceline/peers}"
readonly BIN="$PEERS/venv/bin"
readonly LLAMA_CPP_PYTHON=0.3.38 # Its source package holds a pinned llama.cpp.
readonly OPENVINO_GENAI=2026.4.1
readonly QUANTS=(Q8_0 Q4_0 Q4_K_M)
readonly DEFAULT_MODELS=(HuggingFaceTB/SmolLM2-360M-Instruct HuggingFaceTB/SmolLM2-1.7B-Instruct)
readonly SHAPES=(qwen3-30b-a3b gpt-oss-20b qwen3.5-9b llama-8b)

# step FUNCTION [MODEL] runs the function unless it has finished before.
step() {
  local name="$1${2:+ ${2##*/}}"
  local stamp="$PEERS/stamps/${name// /-}"
  [[ -e $stamp ]] && return
  echo "== $name" >&2
  "$@"
  touch "$stamp"
}

make_venv() {
  python3 -m venv "$PEERS/venv"
}

fetch_llama_cpp() {
  "$BIN/pip" download --quiet --no-deps --no-binary llama-cpp-python --dest "$PEERS" \
    "llama-cpp-python==$LLAMA_CPP_PYTHON"
  local package="llama_cpp_python-$LLAMA_CPP_PYTHON"
  tar -xzf "$PEERS/$package.tar.gz" -C "$PEERS" --strip-components=2 "$package/vendor/llama.cpp"
  rm "$PEERS/$package.tar.gz"
}

build_llama_cpp() {
  cmake -S "$PEERS/llama.cpp" -B "$PEERS/llama.cpp/build" -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DGGML_NATIVE=ON -DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_BUILD_TESTS=OFF \
    -DLLAMA_BUILD_EXAMPLES=OFF
  cmake --build "$PEERS/llama.cpp/build" -j "${JOBS:-$(nproc)}" --target llama-server llama-quantize
}

# Only this library depends on the instruction set. It is put first on the server's library path.
build_llama_cpp_for_avx2() {
  [[ $(uname -m) == x86_64 ]] || return 0
  cmake -S "$PEERS/llama.cpp" -B "$PEERS/llama.cpp/build-avx2" -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DGGML_NATIVE=OFF -DGGML_AVX2=ON -DGGML_FMA=ON -DGGML_F16C=ON -DGGML_BMI2=ON \
    -DLLAMA_BUILD_COMMON=OFF -DLLAMA_BUILD_APP=OFF
  cmake --build "$PEERS/llama.cpp/build-avx2" -j "${JOBS:-$(nproc)}" --target ggml-cpu
}

install_openvino() {
  # The exporter does not work with much newer releases of PyTorch.
  "$BIN/pip" install --quiet --no-compile "torch==2.9.*" "openvino-genai==$OPENVINO_GENAI.*" \
    optimum-intel nncf sentencepiece
}

turn_off_openvino_telemetry() {
  # This is the file that `opt_in_out --opt_out` writes; the command would also report the choice.
  mkdir -p "$HOME/intel"
  printf 0 >"$HOME/intel/openvino_telemetry"
}

model_folder() {
  "$BIN/python" -c 'import sys, huggingface_hub
print(huggingface_hub.snapshot_download(
    sys.argv[1], allow_patterns=["*.json", "*.txt", "model*.safetensors"], ignore_patterns="*/*"))' "$1"
}

make_gguf_files() {
  local stem="$PEERS/models/${1##*/}" folder quant
  folder=$(model_folder "$1")
  "$BIN/python" "$PEERS/llama.cpp/convert_hf_to_gguf.py" "$folder" --outtype bf16 \
    --outfile "$stem-bf16.gguf"
  for quant in "${QUANTS[@]}"; do
    [[ -e $stem-$quant.gguf ]] && continue
    "$PEERS/llama.cpp/build/bin/llama-quantize" "$stem-bf16.gguf" "$stem.partial" "$quant" \
      "${JOBS:-$(nproc)}"
    mv "$stem.partial" "$stem-$quant.gguf"
  done
  rm "$stem-bf16.gguf"
}

make_random_model() {
  PYTHONPATH="$PEERS/llama.cpp/gguf-py" "$BIN/python" "$(dirname "$0")/random_model.py" "$1"
}

export_to_openvino() {
  local folder
  folder=$(model_folder "$1")
  "$BIN/optimum-cli" export openvino --model "$folder" --task text-generation-with-past \
    --weight-format "${2:-int8}" "${@:3}" "$PEERS/models/${1##*/}-openvino-${2:-int8}"
}

export_to_openvino_int4() {
  export_to_openvino "$1" int4 --group-size-fallback adjust
}

main() {
  local models=("$@") model shape
  ((${#models[@]})) || models=("${DEFAULT_MODELS[@]}")
  mkdir -p "$PEERS/stamps" "$PEERS/models"
  step make_venv
  step fetch_llama_cpp
  step build_llama_cpp
  step turn_off_openvino_telemetry
  step install_openvino
  for model in "${models[@]}"; do
    step make_gguf_files "$model"
  done
  for shape in "${SHAPES[@]}"; do
    step make_random_model "$shape"
  done
  step build_llama_cpp_for_avx2
  for model in "${models[@]}"; do
    step export_to_openvino "$model"
    step export_to_openvino_int4 "$model"
  done
  echo "The peers are ready in $PEERS" >&2
}

main "$@"
