#!/usr/bin/env bash
# Runs the tests of `wavejit_triton` and the example, on the command that `cargo test` built. Arguments go to pytest.
# The first run installs CPU PyTorch and Triton with micromamba, in $WAVEJIT_PEERS or ~/.cache/wavejit-peers.
set -euo pipefail
cd "$(dirname "$0")/../.."
environment=${WAVEJIT_PEERS:-$HOME/.cache/wavejit-peers}/torch
python=$environment/bin/python

# An environment's history names its packages only once they are all in place.
if ! grep -qs '^+' "$environment/conda-meta/history"; then
    rm -rf "$environment"
    micromamba create -y -q -p "$environment" -c conda-forge \
        python=3.11 'pytorch=2.9.1=cpu_generic*' numpy=2.4.6 pytest=9.1.1 pip setuptools
fi
"$python" -m pip install -q --root-user-action=ignore triton==3.9.0

# A new `__pycache__` in the package would make cargo build the command again.
export PATH=$PWD/target/debug:$PATH PYTHONDONTWRITEBYTECODE=1
PYTHONPATH=python "$python" -m pytest -q -p no:cacheprovider python/tests/test_triton*.py "$@"
wavejit exec --check -- "$python" -m pytest -q -p no:cacheprovider examples/test_triton.py -k '1000] or [8] or [64]'
