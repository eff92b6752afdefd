"""The cache of rules saves time, and whatever is wrong with it changes no answer."""

import importlib
import os
import subprocess
import sys

import msgspec
import pytest

from ddp_watch.analyzer.reading.anchors import best_finder
from ddp_watch.signatures import cache, compiling, loader, models, records, rule_files
from ddp_watch.signatures.errors import RuleError
from ddp_watch.signatures.loader import load_rules

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="moves the cache with XDG_CACHE_HOME")

RULE = '[[rule]]\nid = "site.quota"\ncause = "resource-limit"\nanchors = ["over quota"]\nsummary = "Full."\n'
DAMAGE = {
    "empty": lambda data: b"",
    "cut-short": lambda data: data[: len(data) // 2],
    "still-well-formed": lambda data: data.replace(b"Full.", b"Fool."),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/ddp-watch/rules"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A user's folder with one rule. No built-in ones stand beside it, since they are slow to read."""
    for name in ("built-in", "site"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(loader, "BUILT_IN", tmp_path / "built-in")
    (tmp_path / "site/a.toml").write_text(RULE)
    return tmp_path / "site"


def summaries(site):
    return [rule.summary for rule in load_rules([site]).rules]


def test_a_second_start_gives_the_same_answer_without_reading_the_rules(folder):
    code = (
        "import sys; from ddp_watch.analyzer.stream import diagnose_bytes;"
        "print(diagnose_bytes(b'RuntimeError: Address already in use'), 'pydantic' in sys.modules)"
    )
    first, second = (subprocess.check_output([sys.executable, "-c", code], text=True).rsplit(" ", 1) for _ in range(2))
    assert first[0] == second[0] and "port-in-use" in first[0]
    assert (first[1], second[1]) == ("True\n", "False\n")
    assert folder.stat().st_mode & 0o777 == 0o700
    assert load_rules() == rule_files.read_folders(loader.BUILT_IN, ())


@pytest.mark.parametrize("name", ["Rule", "Advice"])
def test_a_record_has_every_field_of_the_format(name):
    assert getattr(records, name).__struct_fields__ == tuple(getattr(models, name).model_fields)


def test_an_edit_counts_even_if_it_keeps_the_size_and_the_time(site):
    assert summaries(site) == ["Full."]
    before = (site / "a.toml").stat()
    (site / "a.toml").write_text(RULE.replace("Full", "Gone"))
    os.utime(site / "a.toml", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert summaries(site) == ["Gone."]


def test_added_and_removed_files_count(site):
    assert summaries(site) == ["Full."]
    (site / "b.toml").write_text(RULE.replace("site.quota", "site.other").replace("Full", "Other"))
    assert summaries(site) == ["Full.", "Other."]
    (site / "a.toml").unlink()
    assert summaries(site) == ["Other."]


def test_a_file_that_goes_bad_is_reported_every_time(site):
    summaries(site)
    (site / "a.toml").write_text(RULE.replace("resource-limit", "quota"))
    for _ in range(2):
        with pytest.raises(RuleError, match=r"a\.toml: rule\[1\]\.cause"):
            summaries(site)


def test_an_entry_of_another_version_is_not_used(site, folder, monkeypatch):
    summaries(site)
    monkeypatch.setattr(sys, "version", "3.99")
    summaries(site)
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_built_again(site, folder, damage):
    summaries(site)
    (entry,) = folder.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(DAMAGE[damage](whole))
    assert summaries(site) == ["Full."]
    assert entry.read_bytes() == whole


def test_an_entry_that_is_whole_but_unusable_is_built_again(site, folder):
    def answers():
        return summaries(site), best_finder([b"over quota"]).places(b"is over quota")

    expected = answers()
    for entry in list(folder.iterdir()):
        cache.write_entry(entry.name, b'{"made": "for another processor"}' * 9)
    assert answers() == expected


def test_other_anchors_get_their_own_database():
    for anchor in (b"over quota", b"under quota", b"over quota"):
        assert best_finder([anchor]).present(b"over quota, under quota") == [anchor]


def test_a_cache_that_cannot_be_written_is_done_without(site, tmp_path):
    (tmp_path / "cache").write_text("a file, so that not even root can make the folder")
    assert summaries(site) == summaries(site) == ["Full."]
    assert best_finder([b"over quota"]).present(b"is over quota") == [b"over quota"]


def test_a_failed_write_leaves_nothing_behind(folder):
    (folder / "entry").mkdir(parents=True)
    folder.chmod(0o700)
    cache.write_entry("entry", b"content")
    assert [path.name for path in folder.iterdir()] == ["entry"] and cache.read_entry("entry") is None


def test_a_folder_that_others_can_write_to_is_not_used(folder):
    cache.write_entry("entry", b"content")
    assert cache.read_entry("entry") == b"content"
    folder.chmod(0o777)
    cache.write_entry("another", b"content")
    assert cache.read_entry("entry") is None and not (folder / "another").exists()


def test_old_entries_are_removed(folder):
    cache.write_entry("old", b"content")
    os.utime(folder / "old", (0, 0))
    for number in range(cache.MAX_ENTRIES):
        cache.write_entry(f"new-{number}", b"content")
    assert len(list(folder.iterdir())) == cache.MAX_ENTRIES and cache.read_entry("old") is None


@pytest.fixture
def compile_afresh():
    """Compiles a pattern as a new process would."""

    def compile_afresh(pattern):
        importlib.reload(compiling)
        return compiling.compiled(pattern)

    yield compile_afresh
    importlib.reload(compiling)


def test_a_pattern_is_compiled_only_once(compile_afresh, monkeypatch):
    compile_afresh(r"(?i)port (?P<port>\d+)")
    monkeypatch.setattr("regex.compile", None)
    assert compile_afresh(r"(?i)port (?P<port>\d+)").search("PORT 80", timeout=9)["port"] == "80"


@pytest.mark.parametrize("content", [b"no table", msgspec.msgpack.encode({"full": b"no pattern"})])
def test_a_stored_pattern_that_is_unusable_is_compiled_again(compile_afresh, folder, content):
    compile_afresh("full")
    (entry,) = folder.iterdir()
    cache.write_entry(entry.name, content)
    assert compile_afresh("full").search("is full")
