import pytest
from harness import FORKING_TORCHRUN, KILLED, job, unused_port

pytestmark = pytest.mark.torch

CARELESS_PARENT = """
    def worker(rank):
        dist.init_process_group("gloo", "tcp://127.0.0.1:{port}", rank=rank, world_size=2)
        {work}
    children = [forking.Process(target=worker, args=(rank,)) for rank in range(2)]
    [child.start() for child in children]
    [child.join() for child in children]"""


def careless(box, work):
    preload = "import torch._dynamo\n" * ("stock" in work)  # Once, and not in each rank.
    box.write("train.py", preload + job(CARELESS_PARENT.format(port=unused_port(), work=work)))
    return box.watch("python", "train.py")


def test_verified_is_said_while_the_job_goes_on(box):
    box.write("train.py", job("train()\nwhile not os.path.exists('go'): time.sleep(0.05)"))
    process = box.start("python", "train.py")
    assert process.stderr.readline().startswith(b"ddp-watch: verified on the CPU: one process")
    assert process.poll() is None
    box.write("go", "")
    assert box.finish(process).err == ""


def test_quiet_says_nothing_of_a_healthy_run(box):
    box.write("train.py", job("train()"))
    result = box.watch("python", "train.py", options=["--quiet"])
    result.assert_trained("ok", ranks=1)
    assert result.err == ""


def test_forward_passes_count_as_computing_even_after_many_transforms(box):
    box.write("serve.py", job("[torch.nn.Tanh()(torch.ones(3)) for _ in range(2000)]\nnew_model()(torch.ones(3))"))
    verification = box.watch("python", "serve.py").report["verification"]
    assert (verification["status"], verification["device"]) == ("verified", "cpu")


def test_a_rank_that_never_computes_leaves_the_job_unverified(box):
    result = careless(box, "rank == 0 and new_model()(torch.ones(3)); dist.barrier()")
    assert (result.code, result.report["verification"]["status"]) == (0, "unverified")
    assert result.report["verification"]["evidence"][0] == "1 of 2 ranks were seen to compute"


@pytest.mark.journal("abrupt-exit")
def test_an_abrupt_exit_after_training_and_the_errors_that_it_causes_are_no_failure(box):
    result = careless(box, "train(); rank == 0 and (time.sleep(1), os._exit(2333333)); dist.barrier()")
    assert "Traceback" in result.err
    result.assert_trained("ok")


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        ("train(); rank == 1 and (time.sleep(1), 1 / 0)", "user-error"),
        ("train(); rank == 1 and os.kill(os.getpid(), 9)", KILLED),
    ],
)
def test_a_real_failure_after_training_is_one(box, work, cause):
    result = careless(box, work)
    result.assert_not_relaunched(cause)
    assert result.code == 1


def test_workers_that_their_pool_ends_have_not_failed(box):
    body = """
        def score(_):
            return new_model()(torch.ones(3)).item()
        with forking.Pool(2) as pool:
            pool.map(score, range(4))"""
    box.write("score.py", job(body))
    result = box.watch("python", "score.py")
    assert (result.code, result.report["outcome"]) == (0, "ok")


@pytest.mark.journal("late-fault")
def test_a_relaunch_is_verified_only_past_the_point_of_failure(box):
    body = f"""
        def fault(step, rank):
            time.sleep(0.7)
            if step == 3:
                print("at the old failure", file=sys.stderr, flush=True)
                os.environ["GLOO_SOCKET_IFNAME"] = "absent0"
                dist.new_group(backend="gloo")
        dist.init_process_group("gloo", "tcp://127.0.0.1:{unused_port()}", rank=0, world_size=1)
        train(fault)"""
    box.write("train.py", job(body))
    result = box.watch("python", "train.py")
    result.assert_recovered("no-interface", ranks=1)
    relaunch = result.err.partition("ddp-watch: relaunching")[2]
    assert relaunch.index("at the old failure") < relaunch.index("ddp-watch: verified")


def test_require_gpu_fails_a_job_that_trains_on_the_cpu_and_says_why(box):
    box.write("train.py", job("train()"))
    result = box.watch("python", "train.py", options=["--require-gpu"])
    assert (result.code, result.report["outcome"], len(result.errors)) == (1, "failed", 1)
    assert "--require-gpu is not met: one process, with no group, is training on cpu" in result.said


def test_require_gpu_fails_a_run_that_could_not_be_verified(box):
    result = box.watch("true", options=["--require-gpu"])
    assert (result.code, "the run is not verified" in result.said) == (1, True)


def test_ranks_that_step_without_exchanging_gradients_are_noticed(box):
    unwrapped = (
        "import training; training.DistributedDataParallel = lambda model: (DistributedDataParallel(model), model)[1]"
    )
    result = careless(box, f"{unwrapped}; train(stock=True)")
    assert min(result.errors) > 1e-4
    assert "never seen to exchange gradients" in result.report["verification"]["warnings"][0]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_ranks_that_a_launcher_started_but_that_train_alone_are_not_verified(box, method):
    box.write("train.py", job("train()"))
    result = box.watch(*FORKING_TORCHRUN, f"--start-method={method}", f"--master-port={unused_port()}", "train.py")
    assert (result.code, result.report["verification"]["status"]) == (0, "unverified")
    assert "warning: 2 ranks were started, but this job has 1" in result.said


def test_a_rank_that_swallows_its_failure_to_join_is_noticed(box):
    body = """
        try:
            dist.init_process_group("gloo", "nowhere://", rank=0, world_size=2)
        except RuntimeError:
            train()"""
    box.write("train.py", job(body))
    result = box.watch("python", "train.py")
    assert result.report["verification"]["status"] == "unverified"
    assert "went on alone after it could not join" in result.said
