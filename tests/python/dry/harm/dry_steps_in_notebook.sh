#!/bin/sh
# needs: nbclient ipykernel
# When --steps ends a notebook, the status is 0.
cd "$(mktemp -d)" || exit 2
mkdir tmp; export TMPDIR=$PWD/tmp IPYTHONDIR=$PWD/ipython JUPYTER_RUNTIME_DIR=$PWD/runtime
python - <<'P'
import nbformat
cell = nbformat.v4.new_code_cell("import torch\no = torch.optim.SGD([torch.ones(1, device='cuda')])\nfor _ in range(9): o.step()")
nbformat.write(nbformat.v4.new_notebook(cells=[cell]), "book.ipynb")
P
keel run --gpu h100 --dry-run --steps 3 jupyter execute book.ipynb
