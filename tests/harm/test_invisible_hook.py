"""What the hook replaces behaves as the original does. tests/transparency compares whole programs."""

import pytest
from harness import job, unused_port

pytestmark = pytest.mark.torch

LOOKS_CLOSELY = """
    import inspect, pickle, warnings
    dist.init_process_group("gloo", "tcp://127.0.0.1:{port}", rank=0, world_size=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = DistributedDataParallel(new_model(), check_reduction=True)
    print([(os.path.basename(one.filename), one.lineno) for one in caught if "check_reduction" in str(one.message)])
    model(torch.ones(3))

    for function in (sys.exit, os._exit):
        print(function, inspect.isbuiltin(function), inspect.isfunction(function))
        print(pickle.loads(pickle.dumps(function)) is function)
    class Application:
        leave, abort = sys.exit, os._exit
    try:
        Application().leave(3)
    except SystemExit as leaving:
        print("left with", leaving.code, flush=True)
    Application().abort(0)"""


def test_exits_stay_built_in_and_warnings_keep_their_place(box):
    box.write("train.py", job(LOOKS_CLOSELY.format(port=unused_port())))
    bare = box.finish(box.spawn(["python", "train.py"]))
    assert bare.code == 0 and "train.py" in bare.out and "left with 3" in bare.out, bare.err
    watched = box.watch("python", "train.py")
    assert (watched.code, watched.out) == (0, bare.out), watched.err
    assert watched.report["verification"]["status"] == "verified"
