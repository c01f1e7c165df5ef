#!/usr/bin/env bash
# Makes a Python environment, unless it is there, and installs packages into it.
#
#   scripts/make_environment.sh FOLDER PIP_ARGUMENT...
#
# On Linux, PyPI's PyTorch brings gigabytes of CUDA libraries that no test uses. Where there is
# micromamba, a new environment that needs PyTorch starts from conda-forge's build for the CPU.
# Without it, UV_TORCH_BACKEND=cpu takes such a build from PyTorch's own index.
set -euo pipefail

readonly folder=$1 python=$1/bin/python
shift

torch=$(for file in "$@"; do
  [[ $file != */requirements.txt || $1 != -r ]] || sed -n 's/^torch==//p' "$file"
done)
if [[ ! -x $python && -n $torch ]] && command -v micromamba >/dev/null; then
  echo "Installing with micromamba: pytorch-cpu $torch" >&2
  micromamba create --quiet --yes --prefix "$PWD/$folder" --override-channels --channel conda-forge \
    python=3.11 pip "pytorch-cpu=$torch" || echo "That failed, so PyTorch comes from PyPI." >&2
fi
[[ -x $python ]] || python3 -m venv "$folder"

pip_install() { "$python" -m pip install --quiet --no-compile --disable-pip-version-check "$@"; }

# uv is many times faster, but does not read pip's settings, such as a mirror.
[[ -x $folder/bin/uv ]] || pip_install uv
"$folder/bin/uv" pip install --quiet --python "$python" "$@" || pip_install "$@"
