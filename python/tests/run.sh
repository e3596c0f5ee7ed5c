#!/usr/bin/env bash
# Builds the wheel, installs it in target/wheel, and runs the Python tests and the Triton example on it. Arguments go to
# pytest. The first run installs CPU PyTorch and Triton with micromamba, in $WAVEJIT_PEERS or ~/.cache/wavejit-peers.
set -euo pipefail
cd "$(dirname "$0")/../.."
environment=${WAVEJIT_PEERS:-$HOME/.cache/wavejit-peers}/torch

# An environment's history names its packages only once they are all in place.
if ! grep -qs '^+' "$environment/conda-meta/history"; then
    rm -rf "$environment"
    micromamba create -y -q -p "$environment" -c conda-forge \
        python=3.11 'pytorch=2.9.1=cpu_generic*' numpy=2.4.6 pytest=9.1.1 pip setuptools
fi
"$environment/bin/python" -m pip install -q --root-user-action=ignore triton==3.9.0

# A new `__pycache__` among the sources would make cargo build the command again.
export PATH=$PWD/target/wheel/bin:$PATH PYTHONDONTWRITEBYTECODE=1
"$environment/bin/python" -m venv --system-site-packages target/wheel
python -m pip install -q maturin==1.17.1

rm -rf target/wheels
maturin build --release --locked --out target/wheels
python -m pip install -q --force-reinstall --no-deps target/wheels/*.whl

python -m pytest -q -p no:cacheprovider python/tests/test_*.py "$@"
wavejit exec --check -- python -m pytest -q -p no:cacheprovider examples/test_triton.py -k '1000] or [8] or [64]'
for gpu in gfx942 gfx90a gfx1100; do
    wavejit exec --gpu "$gpu" -- python -m pytest -q -p no:cacheprovider examples/test_triton.py -k '[8] or [64]'
done
