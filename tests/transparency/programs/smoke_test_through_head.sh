# Trains, and then shows the first lines of a long run, which head cuts off.
set -euo pipefail
python common.py 3 | tee train.log | tail -n 1
python common.py 1000000 2>/dev/null | head -n 2 || true
echo finished
