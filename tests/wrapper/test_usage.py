import math
import os
import sys
from dataclasses import fields

import pytest

import ddp_watch
from ddp_watch.extras import how_to_install
from ddp_watch.settings import SETTINGS, Settings, SettingsError, load_settings


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ([], 2, "no command given"),
        (["--"], 2, "no command given"),
        (["--", "no-such-program"], 127, "no-such-program: no such command"),
        (["--", "./plain.py"], 126, "try: ddp-watch -- python ./plain.py"),
        (["--report", "missing/report.json", "--", "touch", "ran"], 2, "cannot write the report"),
        (["--report", "tmp", "--", "touch", "ran"], 2, "cannot write the report"),
        (["--max-attempts", "0", "--", "touch", "ran"], 2, "--max-attempts must be a whole number"),
        (["--allow", "nonsense", "--", "touch", "ran"], 2, "such as unused-parameters, not 'nonsense'\n"),
        (["triag", "logs"], 2, "did you mean ddp-watch triage?"),
        (["frobnicate", "logs"], 2, "frobnicate is neither a command of ddp-watch nor a program"),
        (["--no-fix", "frobnicate"], 2, "frobnicate is neither a command of ddp-watch nor a program"),
        (["--max-attempts", "2", "status"], 2, "status must come before any flag"),
        (["--", "triag"], 127, "triag: no such command"),
        (["--frobnicate", "--", "touch", "ran"], 2, "--frobnicate"),
    ],
)
def test_bad_usage_gets_one_line(box, arguments, code, words):
    result = box.run(*arguments)
    assert (result.code, result.out, len(result.err.splitlines())) == (code, "", 1)
    assert words in result.err
    assert not (box.folder / "ran").exists()


@pytest.mark.parametrize(
    ("module", "arguments", "package"),
    [
        ("torch", ["demo"], " torch==2.13.0 "),
        ("starlette", ["bot", "serve"], ' "starlette>='),
        ("distributed", ["triage", "--scheduler", "127.0.0.1:1", "plain.py"], ' "dask[distributed]>='),
        ("fsspec", ["triage", "memory://a.log"], " fsspec"),
    ],
)
def test_a_missing_extra_is_to_be_installed_beside_ddp_watch(box, module, arguments, package):
    script = (
        f"import os, sys; sys.modules['{module}'] = None; os.environ['DDP_WATCH_WEBHOOK_SECRET'] = 'secret'\n"
        "from ddp_watch.cli import main; main()"
    )
    result = box.finish(box.spawn([sys.executable, "-c", script, *arguments]))
    assert result.code == 1
    assert f"{sys.executable} -m pip install" in result.err.replace('"', "") and package in result.err


def test_under_pipx_an_extra_is_injected(tmp_path, monkeypatch):
    (tmp_path / "ddp-watch").mkdir()
    (tmp_path / "ddp-watch" / "pipx_metadata.json").touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "ddp-watch"))
    assert how_to_install("torch") == "pipx inject ddp-watch torch==2.13.0 numpy"


def test_a_missing_command_still_gets_its_report(box):
    assert box.watch("no-such-program").report["exit_code"] == 127


def test_a_command_that_does_not_train_is_unverified_and_draws_no_comment(box):
    result = box.watch("true")
    assert (result.err, result.report["outcome"]) == ("", "ok")
    assert result.report["verification"]["status"] == "unverified"


def test_secrets_stay_out_of_the_report(box):
    result = box.watch("true", "--api-key", "hunter2hunter2")
    assert "--api-key" in str(result.report) and "hunter2" not in str(result.report)


def test_a_healthy_run_loads_neither_torch_nor_the_rules(box):
    script = "import sys, ddp_watch; ddp_watch.run(['echo']); print(*sys.modules)"
    loaded = set(box.finish(box.spawn(["python", "-c", script])).out.split())
    assert "ddp_watch.remediate.supervisor" in loaded
    assert not loaded & {"torch", "hyperscan", "pydantic", "regex", "markdown_it", "tenacity"}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("DDP_WATCH_HOME", str(tmp_path / "state"))
    return tmp_path


def test_flags_beat_variables_which_beat_the_file(here, monkeypatch):
    (here / "ddp-watch.toml").write_text("max-attempts = 2\nmax-lost = 10\nno-fix = true")
    monkeypatch.setenv("DDP_WATCH_MAX_ATTEMPTS", "3")
    monkeypatch.setenv("DDP_WATCH_MAX_LOST", "20")
    settings = load_settings(max_attempts="5", max_lost=None)
    assert (settings.max_attempts, settings.max_lost, settings.no_fix) == (5, 20, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [("max-atempts = 2", "max-atempts is not a setting"), ("quiet = 7", "quiet must be true or false"), ("=", "read")],
)
def test_a_bad_settings_file_is_named(here, text, words):
    (here / "ddp-watch.toml").write_text(text)
    with pytest.raises(SettingsError, match=f"ddp-watch.toml.*{words}"):
        load_settings()


def load_from(source, name, value, here, monkeypatch):
    if source == "file":
        (here / "ddp-watch.toml").write_text(f"{name} = {value}")
    elif source == "variable":
        monkeypatch.setenv(f"DDP_WATCH_{name.upper()}", value)
    return load_settings(**({name: value} if source == "keyword" else {}))


@pytest.mark.parametrize(
    ("source", "name", "value", "expected"),
    [
        ("file", "quiet", "1", True),
        ("file", "no_fix", '"Off"', False),
        ("file", "max-attempts", '"007"', 7),
        ("file", "max-lost", "inf", math.inf),
        ("file", "keep_days", "0", 0),
        ("file", "allow", '["port-in-use, gpu-oom", "unknown"]', ("port-in-use", "gpu-oom", "unknown")),
        ("file", "resume-args", '["--from", "a b"]', ("--from", "a b")),
        ("file", "debug", "true", True),
        ("variable", "quiet", "YES", True),
        ("variable", "debug", "1", True),
        ("variable", "max_lost", "", 300),
        ("variable", "hang_timeout", "1e3", 1000),
        ("variable", "allow", "port-in-use,gpu-oom", ("port-in-use", "gpu-oom")),
        ("variable", "resume_args", "--from 'a b'", ("--from", "a b")),
        ("variable", "meet_at", "[::1]:29400", "[::1]:29400"),
        ("keyword", "max_lost", math.inf, math.inf),
        ("keyword", "resume_args", "--resume", ("--resume",)),
    ],
)
def test_a_value_keeps_its_meaning(here, monkeypatch, source, name, value, expected):
    assert getattr(load_from(source, name, value, here, monkeypatch), name.replace("-", "_")) == expected


@pytest.mark.parametrize(
    ("source", "name", "value", "words"),
    [
        ("file", "max-attempts", "2.5", "ddp-watch.toml: max-attempts must be a whole number"),
        ("file", "max-attempts", "true", "ddp-watch.toml: max-attempts must be a whole number"),
        ("file", "report", "true", "ddp-watch.toml: report must be a path"),
        ("file", "graph-switches", '[{module = "m"}]', "ddp-watch.toml: graph-switches must be tables"),
        ("variable", "max_lost", "nan", "^DDP_WATCH_MAX_LOST must be a number of 0 or more, not 'nan'$"),
        ("variable", "meet_at", "host:0", "^DDP_WATCH_MEET_AT must be HOST or HOST:PORT"),
        ("keyword", "hang_timeout", 0, "^--hang-timeout must be a number above 0, not 0$"),
        ("keyword", "resume_args", "'open", "^--resume-args must be .* balanced quotes"),
        ("keyword", "report", "~no-such-user/report.json", "^--report must be a path"),
    ],
)
def test_a_bad_value_names_where_it_was_set(here, monkeypatch, source, name, value, words):
    with pytest.raises(SettingsError, match=words):
        load_from(source, name, value, here, monkeypatch)


def test_a_path_starts_from_the_file_that_names_it(here, monkeypatch):
    folder = here / "config [1]"
    folder.mkdir()
    monkeypatch.setattr("platformdirs.user_config_path", lambda *_, **__: folder)
    (folder / "ddp-watch.toml").write_text('rules = ["mine"]\nlog = "*.log"\nreport = "a.json"')
    (here / "ddp-watch.toml").write_text('report = "b.json"')
    settings = load_settings()
    assert (settings.rules, settings.report) == ((folder / "mine",), here / "b.json")
    assert settings.log == (str(here / "config [[]1]" / "*.log"),)
    monkeypatch.setenv("DDP_WATCH_RULES", f"a{os.pathsep}b")
    assert load_settings().rules == (here / "a", here / "b")
    assert load_settings(rules=[]).rules == ()


def test_resume_arguments_imply_resumable(here):
    assert load_settings(resume_args=["--resume"], resumable=False).resumable


def test_every_field_is_a_declared_setting():
    assert sorted(setting.name for setting in SETTINGS) == sorted(field.name for field in fields(Settings))


def test_run_takes_only_the_flags_as_keywords(here):
    with pytest.raises(TypeError, match="home"):
        ddp_watch.run(["true"], home=here)


def test_run_from_python_returns_the_report(here, capfd):
    report = ddp_watch.run(["sh", "-c", "echo hello; exit 3"])
    assert isinstance(report, ddp_watch.Report)
    assert (report.outcome, report.exit_code, capfd.readouterr().out) == ("failed", 3, "hello\n")


def test_run_refuses_a_command_in_one_string(here):
    with pytest.raises(ValueError, match="list of arguments"):
        ddp_watch.run("python train.py")


def test_diagnose_takes_text_bytes_or_a_path(here):
    text = "RuntimeError: Distributed package doesn't have NCCL built in\n"
    (here / "a.log").write_text(text)
    causes = {ddp_watch.diagnose(log).cause for log in (text, text.encode(), here / "a.log")}
    assert causes == {"backend-unavailable"}
