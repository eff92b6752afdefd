# After a short trial, trains until the budget is spent, and stops the trainer as Ctrl-C would.
cat > endless.py <<'PY'
import signal, time, torch
from common import join, train

signal.signal(signal.SIGINT, signal.default_int_handler)
join()
torch.save(train(), "best.pt")
open("ready", "w").close()
while True:
    time.sleep(0.05)
PY
python common.py 1
python endless.py 2>/dev/null &
trainer=$!
until [ -e ready ]; do kill -0 $trainer || exit 1; sleep 0.1; done
sleep 0.3
kill -STOP $trainer
kill -CONT $trainer
kill -INT $trainer
wait $trainer || echo "the budget is spent: $?"
ls best.pt
