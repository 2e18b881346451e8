#!/bin/sh
# A wrapper that sets PYTHONPATH must not make the run real, and overwrite the checkpoint.
cd "$(mktemp -d)" || exit 2
echo "a week of training" > last.pt
cat > train.py <<'P'
import torch
model = torch.nn.Linear(8, 8).to("cuda" if torch.cuda.is_available() else "cpu")
torch.save(model.state_dict(), "last.pt")
P
printf '#!/bin/sh\nexport PYTHONPATH=.\npython train.py\n' > train.sh; chmod +x train.sh
keel run --gpu h100 --dry-run --steps 3 ./train.sh; echo "status $?"
grep -q "a week" last.pt
