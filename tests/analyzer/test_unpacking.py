"""Archives whose headers lie."""

import io
import tarfile
import zipfile

import pytest

from ddp_watch.analyzer.reading.decoding import UnreadableLogError
from ddp_watch.analyzer.reading.unpacking import read_entries

DIRECTORY, END = b"PK\x01\x02", b"PK\x05\x06"


def zipped(mark, offset, patch):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("é.log", "step 1\n")
    data = packed.getvalue()
    start = data.index(mark) + offset
    return data[:start] + patch + data[start + len(patch) :]


def tarred(name="a.log", size=0, kind=tarfile.REGTYPE, count=1, **headers):
    member = tarfile.TarInfo(name)
    member.size, member.type, member.pax_headers = size, kind, headers
    return member.tobuf() * count + bytes(10240)


DAMAGED = {
    "name in the directory": zipped(DIRECTORY, 46, b"\xff"),
    "name before the member": zipped(b"PK", 30, b"\xff"),
    "version": zipped(DIRECTORY, 6, b"\x8b"),
    "offset before the start": zipped(END, 17, b"\x01"),
    "sparse map": tarred(**{"GNU.sparse.map": "x"}),
    "endless headers": tarred(kind=tarfile.XHDTYPE, count=2000),
}


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("field", DAMAGED)
def test_a_damaged_header_is_reported_as_damage(field, on_disk, tmp_path):
    (path := tmp_path / "logs.zip").write_bytes(DAMAGED[field])
    with path.open("rb") if on_disk else io.BytesIO(DAMAGED[field]) as source, pytest.raises(UnreadableLogError):
        [list(entry.chunks) for entry in read_entries(source, path.name)]


def test_skipping_a_member_ends_with_the_archive():
    with pytest.raises(UnreadableLogError, match="unexpected end"):
        list(read_entries(io.BytesIO(tarred(size=2**60)), "logs.tar"))


def test_a_member_without_a_name_is_read():
    entries = read_entries(io.BytesIO(zipped(DIRECTORY, 46, b"\0a")), "logs.zip")
    assert [entry.member for entry in entries] == [""]


@pytest.mark.parametrize("mtime", ["nan", "inf", "1e300"])
def test_names_and_times_can_be_stored(mtime):
    (entry,) = read_entries(io.BytesIO(tarred("\udcff.log", mtime=mtime)), "logs.tar")
    assert (entry.member, entry.modified) == ("\\xff.log", None)
