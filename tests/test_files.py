import codecs

import pytest

from sim.errors import InputError
from sim.files import decode, read_bytes, write_atomically

TEXTS = {
    "utf-8": ["plain", "é", "基线", "1 µs ✅"],
    "utf-8-sig": ["plain", "基线"],
    "utf-16": ["plain", "基线"],
    "utf-16-le": ["plain", "基线"],
    "utf-16-be": ["plain", "基线"],
    "gbk": ["基线", "长", "case_测试a", "頭部測試", "S1长序列"],
    "cp1252": ["café", "time (µs)", "Größe", "Müller – 5 €", "Überprüfung"],
}


@pytest.mark.parametrize(("encoding", "name"), [(e, name) for e, names in TEXTS.items() for name in names])
def test_decodes(encoding, name):
    text = f"name,s0\r\n{name},128\r\n"
    assert decode(text.encode(encoding), "f") == text


def test_big_endian_mark():
    assert decode(codecs.BOM_UTF16_BE + "s0\n1".encode("utf-16-be"), "f") == "s0\n1"


def test_joined_files_lose_their_marks():
    assert decode("a\n".encode("utf-8-sig") * 2 + b"\x1a", "f") == "a\na\n"


def test_empty_file_is_empty_text():
    assert decode(b"", "f") == ""


@pytest.mark.parametrize(
    "data",
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", bytes(range(256)), bytes(64), b"\x1f\x8b\x08abc", b"\xff\xfea"],
    ids=["png", "every byte", "zeros", "gzip", "half a character"],
)
def test_binary_is_refused(data):
    with pytest.raises(InputError, match="f is not a text file"):
        decode(data, "f")


def test_workbook_is_named():
    with pytest.raises(InputError, match="Save it as CSV"):
        decode(b"PK\x03\x04\x14\0", "cases.xlsx")


def test_read_limit(tmp_path):
    path = tmp_path / "f"
    path.write_bytes(b"1234")
    assert read_bytes(path, limit=4) == b"1234"
    with pytest.raises(InputError, match="larger than the limit"):
        read_bytes(path, limit=3)


@pytest.mark.parametrize("name", ["absent", "."])
def test_unreadable(tmp_path, name):
    with pytest.raises(InputError, match="cannot read"):
        read_bytes(tmp_path / name)


def test_write_replaces_and_leaves_no_draft(tmp_path):
    write_atomically(tmp_path / "f", b"old")
    write_atomically(tmp_path / "f", "µ")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("f", "µ".encode())]


@pytest.mark.parametrize("name", ["absent/f", "."])
def test_unwritable(tmp_path, name):
    with pytest.raises(InputError, match="cannot write"):
        write_atomically(tmp_path / name, "text")
