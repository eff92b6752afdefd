"""Real Windows wheels of torch, each with the faults that it really has."""

import ctypes
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from harness import job, unused_port

WRAPPER = Path(__file__).parents[2] / "windows" / "ddp-watch-webui.bat"
CLASSIC_STORE = {"USE_LIBUV": "0"}


def torchrun(python, ranks):
    return [python, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", f"--master-port={unused_port()}"]


def read_until(process, text):
    seen = ""
    while text not in seen:
        block = process.stdout.read1()
        assert block, seen
        seen += block.decode(errors="replace")
    return seen


def send(process, line):
    process.stdin.write(line.encode() + b"\r\n")
    process.stdin.flush()


def test_missing_libuv(box, python_with):
    result = box.watch(python_with("2.5.1"), "spawned.py", 2, unused_port())
    result.assert_recovered("libuv-missing")
    assert 'to make it permanent: in cmd: set "USE_LIBUV=0" && ' in result.said
    assert "to make it permanent: in PowerShell: $env:USE_LIBUV = '0'; " in result.said


def test_missing_libuv_in_torchruns_own_store(box, python_with):
    box.watch(*torchrun(python_with("2.5.1"), 2), "plain.py").assert_recovered("libuv-missing")


def test_unsupported_gloo_device(box, python_with):
    box.watch(python_with("2.8.0"), "spawned.py", 1, unused_port()).assert_recovered("no-interface", ranks=1)


def test_both_faults_under_torchrun(box, python_with):
    result = box.watch(*torchrun(python_with("2.8.0"), 1), "plain.py")
    result.assert_recovered("libuv-missing", "no-interface", ranks=1)


def test_two_ranks_without_a_transport_are_told_which_torch_to_install(box, python_with):
    result = box.watch(python_with("2.8.0"), "spawned.py", 2, unused_port())
    result.assert_not_relaunched("no-interface", "no gloo transport")
    assert "2.7.1" in result.said


def test_blank_host_name(box, python_with):
    name = ctypes.create_string_buffer(256)
    ctypes.windll.ws2_32.gethostname(name, len(name))  # As gloo asks; Python asks the registry.
    if name.value:
        pytest.skip("needs a computer without a name")
    result = box.watch(python_with("2.5.1"), "spawned.py", 2, unused_port(), env=CLASSIC_STORE)
    result.assert_recovered("bad-hostname")
    assert "interface or hostname can't be empty" in result.said


def test_an_adapter_that_does_not_exist(box, python_with):
    env = {**CLASSIC_STORE, "GLOO_SOCKET_IFNAME": "eth0"}
    box.watch(python_with("2.5.1"), "spawned.py", 2, unused_port(), env=env).assert_recovered("no-interface")


def test_a_taken_port(box, python_with):
    with socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=True) as holder:
        result = box.watch(python_with("2.5.1"), "spawned.py", 2, holder.getsockname()[1], env=CLASSIC_STORE)
    result.assert_recovered("port-in-use")


def test_a_rank_that_crashes_behind_a_stub_is_noticed_though_its_parent_exits_0(box, python_with):
    box.write(
        "crash.py", job("import _winapi\ntrain(lambda step, rank: step == 2 and _winapi.ExitProcess(0xC0000005))")
    )
    parent = "import subprocess, sys; subprocess.run([sys.executable, 'crash.py'])"
    result = box.watch(python_with("2.5.1"), "-c", parent)
    assert (result.code, result.report["verification"]["status"]) == (1, "failed"), result.err
    assert "0xC0000005" in result.said


def test_a_stuck_rank_says_where_it_stands(box, python_with):
    box.write("stuck.py", job("train(lambda step, rank: step == 2 and time.sleep(3600))"))
    env = {"TESTS_CPU_FROM_THREADS": 1} if hasattr(ctypes.windll.ntdll, "wine_get_version") else {}
    result = box.watch(python_with("2.5.1"), "stuck.py", options=["--hang-timeout", 2], env=env)
    assert result.causes == ["collective-timeout"] and "stuck.py:4" in result.said


@pytest.mark.parametrize("isolated", [False, True])
def test_the_diagnosis_comes_while_a_batch_file_is_paused(box, python_with, isolated):
    script = "import runpy, sys; sys.path.append('.'); runpy.run_path('plain.py')"
    box.write("train.bat", f'@"{python_with("2.5.1")}" {"-I" * isolated} -c "{script}"\n@pause\n')
    env = {"RANK": 0, "WORLD_SIZE": 1, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": unused_port()}
    watcher = box.start("train.bat", env=env, stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
    advice = 'to fix it yourself: in cmd: set "USE_LIBUV=0"'
    # Without the hook, an exit code of 0 would stand, so no relaunch is promised.
    said = read_until(watcher, advice if isolated else "press a key to let the batch file end")
    assert "[libuv-missing]" in said and watcher.poll() is None
    # The key comes through a pipe here, which rules out the relaunch.
    result = box.finish(watcher, b"\r\n")
    assert advice in said + result.out


def test_a_web_ui_with_an_embedded_python_started_by_double_click(box, python_with):
    runtime, base = box.folder / "runtime", Path(sys.base_prefix)
    ask = "import os, torch; print(os.path.dirname(torch.__path__[0]))"
    libraries = subprocess.run([python_with("2.8.0"), "-c", ask], capture_output=True, text=True).stdout.strip()
    (runtime / "Lib" / "site-packages").mkdir(parents=True)
    for file in [base / "python.exe", *base.glob("*.dll"), *base.glob("Library/bin/*.dll")]:
        shutil.copy(file, runtime)
    paths = [base / "Lib", base / "DLLs", libraries, "..", "import site"]
    (runtime / "python._pth").write_text("\n".join(map(str, paths)))
    box.write("go-webui.bat", f"@runtime\\python.exe -I webui.py 1 {unused_port()}\n@pause\n")
    shutil.copy(WRAPPER, box.folder)

    env = {"DDP_WATCH_REPORT": "report.json"}
    window = box.spawn([box.folder / WRAPPER.name], env, stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
    read_until(window, "Add it?")
    send(window, "y")
    read_until(window, "Installed")
    send(window, "train")
    assert "[no-interface]" in read_until(window, "under this command will have")
    send(window, "train")
    read_until(window, "rank 0 finished")
    result = box.finish(window, b"quit\r\n")
    assert (result.code, result.report["outcome"], result.causes) == (0, "recovered", ["no-interface", "none"])
    assert result.report["verification"]["status"] == "verified"
