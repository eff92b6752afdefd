"""Faults of the job's surroundings, provoked for real, which the rules' own cures mend."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import FORKING, job

pytestmark = pytest.mark.torch

# Stands in for the compiler alone. The lock is torch's own, in the folder that torch chooses.
BUILDS = """
    from torch.utils import cpp_extension
    cpp_extension._write_ninja_file_and_build_library = lambda **options: None
    cpp_extension._import_module_from_library = lambda *arguments: None
    open("op.cpp", "a").close()
    cpp_extension.load("op", ["op.cpp"])
    if "RANK" in os.environ: dist.init_process_group("gloo")
    train()"""


def leave_lock(box):
    lock = box.folder / "extensions/op/lock"
    lock.parent.mkdir(parents=True)
    lock.touch()
    os.utime(lock, (0, 0))
    return lock, {"TORCH_EXTENSIONS_DIR": lock.parents[1]}


def test_a_build_lock_of_an_earlier_run_is_gone_around_and_kept(box):
    lock, env = leave_lock(box)
    box.write("train.py", job(BUILDS))
    result = box.watch(*FORKING, "train.py", env=env, options=["--hang-timeout=8"])
    result.assert_recovered("compile-cache")
    assert str(lock) in result.said and lock.exists()


def test_without_a_time_out_the_lock_is_named_and_the_job_left_to_wait(box):
    lock, env = leave_lock(box)
    box.write("train.py", job(BUILDS))
    watcher = box.start("python", "train.py", env=env, fast=True)
    next(line for line in watcher.stderr if str(lock).encode() in line)
    lock.unlink()
    box.finish(watcher).assert_trained("ok", ranks=1)


def test_a_code_page_that_cannot_print_the_text(box):
    box.write("train.py", "print('\\u8a13\\u7df4')\n" + job("train()"))
    result = box.watch("python", "train.py", env={"PYTHONIOENCODING": "cp1252"})
    result.assert_recovered("missing-setting", ranks=1)
    assert "\u8a13\u7df4" in result.out


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux passes tensors through a socket in TMPDIR")
def test_a_temporary_folder_too_long_for_a_socket(box):
    (folder := box.folder / ("long" * 30)).mkdir()
    box.write("train.py", job("list(torch.utils.data.DataLoader(torch.ones(2, 2), num_workers=1, timeout=5))\ntrain()"))
    box.watch("python", "train.py", env={"TMPDIR": folder}).assert_recovered("resource-limit", ranks=1)


def test_a_read_only_compile_cache(box):
    box.write("train.py", job("from torch._inductor import codecache\ncodecache.write('pass', 'py')\ntrain()"))
    setup, env = "mkdir cache; mount -t tmpfs -o ro none cache", {"TORCHINDUCTOR_CACHE_DIR": box.folder / "cache"}
    box.watch_isolated(setup, "python", "train.py", env=env).assert_recovered("compile-cache", ranks=1)


def compile_library(path, source, *options):
    if sys.platform != "linux" or shutil.which("cc") is None:
        pytest.skip("needs Linux and a C compiler")
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path, *options], input=source.encode(), check=True)


def test_a_library_that_finds_no_room_for_its_thread_storage(box):
    source = '__thread char room[4000] __attribute__((tls_model("initial-exec"))); char *get() { return room; }'
    compile_library(box.folder / "libfast.so", source)
    box.write("train.py", "import ctypes\nctypes.CDLL('./libfast.so')\n" + job("train()"))
    box.watch("python", "train.py").assert_recovered("library-conflict", ranks=1)


def test_a_system_library_that_shadows_the_environments(box):
    """Small libraries stand in for NVIDIA's. The loader and its search are real."""
    own, system, symbol = box.folder / "env", box.folder / "cuda-11/lib64", "__nvJitLinkComplete_12_4"
    compile_library(own / "libnvJitLink.so", f"void {symbol}() {{}}")
    compile_library(system / "libnvJitLink.so", "void older() {}")
    linking = [f"-L{own}", "-lnvJitLink", f"-Wl,--enable-new-dtags,-rpath,{own}"]
    compile_library(own / "libcusparse.so.12", f"void {symbol}(); void run() {{ {symbol}(); }}", *linking)
    box.write("train.py", "import ctypes\nctypes.CDLL('env/libcusparse.so.12')\n" + job("train()"))
    box.watch("python", "train.py", env={"LD_LIBRARY_PATH": system}).assert_recovered("library-conflict", ranks=1)


def test_a_download_that_is_refused_once_is_retried(box):
    body = """
        import http.server, threading
        class Hub(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                is_back = os.path.exists("asked.log")
                open("asked.log", "w").close()
                self.send_response(200 if is_back else 503)
                self.end_headers()
        hub = http.server.HTTPServer(("127.0.0.1", 0), Hub)
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        torch.hub.download_url_to_file(f"http://127.0.0.1:{hub.server_port}/weights.pt", "weights.pt")
        train()"""
    box.write("train.py", job(body))
    box.watch("python", "train.py", options=["--resumable"]).assert_recovered("download-failed", ranks=1)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            "torch.save(torch.ones(999), 'last.pt'); os.truncate('last.pt', 900); torch.load('last.pt')",
            "bad-checkpoint",
        ),
        ("torch.multiprocessing.spawn(lambda rank: None)", "start-method"),
        ("torch.distributions.Categorical(logits=torch.ones(2) / 0 * 0)", "diverged"),
    ],
)
def test_what_no_setting_cures_is_only_explained(box, body, cause):
    box.write("train.py", job(body))
    box.watch("python", "train.py").assert_not_relaunched(cause)


def test_a_crash_is_run_once_more_to_show_its_line(box):
    box.write("train.py", job("import ctypes\nctypes.string_at(0)"))
    result = box.watch("python", "train.py")
    assert (result.causes, result.report["outcome"]) == (["native-crash"] * 2, "failed"), result.said
    assert 'train.py", line 5' in result.err


def test_a_sites_own_rule_brings_its_cure(box):
    (box.folder / "rules").mkdir()
    rule = """
        [[rule]]
        id = "site.solver"
        cause = "library-conflict"
        anchors = ["the solver is too old"]
        summary = "An old solver shadows ours."
        advice = [{ text = "Use ours", remove = { SOLVER_PATH = "*/old" }, env = { SOLVER = "2" }, risk = "safe" }]"""
    box.write("rules/site.toml", rule)
    solver = """if (os.environ["SOLVER_PATH"], os.environ.get("SOLVER")) != ("/opt/new", "2"):
        raise RuntimeError("the solver is too " + "old")"""
    box.write("train.py", f"import os\n{solver}\n" + job("train()"))
    env = {"DDP_WATCH_RULES": box.folder / "rules", "SOLVER_PATH": os.pathsep.join(["/opt/old", "/opt/new"])}
    box.watch("python", "train.py", env=env).assert_recovered("library-conflict", ranks=1)
