# A monitor runs beside the training. The usual trap ends it by signalling the whole process group.
trap 'trap "echo got TERM" TERM; kill 0; sleep 1; echo cleaned > cleaned.txt; exit 0' EXIT
sleep 600 &
disown
python common.py 3 > >(sed 's/^/[train] /' > train.log)
until grep -q 'step 2' train.log; do sleep 0.1; done
