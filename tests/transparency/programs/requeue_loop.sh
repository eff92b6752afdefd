# The trainer exits with 75 to ask for another slice of time, and the loop gives it one.
cat > slice.py <<'PY'
import os, sys, torch
from common import dist, join, network, train

join()
model, resumed = network(), os.path.exists("last.pt")
if resumed:
    model.load_state_dict(torch.load("last.pt"))
print(train(model=model))
torch.save(model.state_dict(), "last.pt")
dist.destroy_process_group()
sys.exit(0 if resumed else 75)
PY
until python slice.py; do
    [ $? = 75 ] || exit 1
    echo requeued
done
