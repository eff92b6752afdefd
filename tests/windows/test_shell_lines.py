"""The wording of commands for Windows, which needs no Windows."""

import pytest

from ddp_watch.analyzer.shells import shell_lines
from ddp_watch.remediate.process.windows.programs import command_line, find_program


def test_variables_are_set_and_unset_in_both_shells():
    env = {"GLOO_SOCKET_IFNAME": "Ann's Wi-Fi", "GLOO_DEVICE_TRANSPORT": None}
    assert shell_lines(["python", "train.py"], env, windows=True) == [
        'in cmd: set "GLOO_SOCKET_IFNAME=Ann\'s Wi-Fi" && set "GLOO_DEVICE_TRANSPORT=" && python train.py',
        "in PowerShell: $env:GLOO_SOCKET_IFNAME = 'Ann''s Wi-Fi'; $env:GLOO_DEVICE_TRANSPORT = $null; python train.py",
    ]


def test_a_line_that_suits_both_shells_is_given_once():
    command = ["torchrun", "--master_port=21877", r"src\train.py"]
    assert shell_lines(command, {}, windows=True) == [r"torchrun --master_port=21877 src\train.py"]


def test_operators_in_arguments_are_quoted():
    assert shell_lines([r"C:\My UI\python.exe", "a&b\\", "$x", "0,1"], {}, windows=True) == [
        r'in cmd: "C:\My UI\python.exe" "a&b\\" $x 0,1',
        r"in PowerShell: & 'C:\My UI\python.exe' 'a&b\' '$x' '0,1'",
    ]


def test_a_program_is_found_without_its_ending_and_the_current_folder_comes_first(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name in ("go.bat", "bin/go.exe", "bin/python.exe", "bin/python"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    env = {"PATH": str(tmp_path / "bin")}
    assert find_program("go", env) == str(tmp_path / "go.bat")
    assert find_program("python", env) == str(tmp_path / "bin" / "python.exe")
    with pytest.raises(FileNotFoundError):
        find_program("absent", env)


def test_a_line_break_never_reaches_cmd(tmp_path):
    (tmp_path / "go.bat").touch()
    with pytest.raises(OSError, match="line break"):
        command_line([str(tmp_path / "go.bat"), "one\ntwo"], {"COMSPEC": "cmd.exe"})
