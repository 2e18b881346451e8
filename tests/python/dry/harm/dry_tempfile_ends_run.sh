#!/bin/sh
# A temporary file does not end the run, whatever else lies in the temporary folder.
cd "$(mktemp -d)" || exit 2
mkdir -p tmp/someone_elses; export TMPDIR=$PWD/tmp
cat > train.py <<'P'
import tempfile, torch
model = torch.nn.Linear(1024, 1024).cuda()
tempfile.NamedTemporaryFile().close()
model(torch.randn(30_000_000, 1024, device="cuda"))   # 114 GiB
P
keel run --gpu h100 --dry-run train.py 2>&1 | grep "^keel: it"
python -m zipfile -c tmp/someone_elses/photos.zip train.py
keel run --gpu h100 --dry-run train.py 2> err; status=$?
grep -E "^keel: it|ended" err; echo "status $status"
grep -q "does not fit" err
