import codecs
import os
import stat

import pytest

from sim.support.errors import InputError
from sim.support.files import as_text, decode, read_bytes, write_atomically

TEXTS = {
    "utf-8": ["plain", "é", "基线", "1 µs ✅", "é a 基线x长"],
    "utf-8-sig": ["plain", "基线"],
    "utf-16": ["plain", "基线"],
    "utf-16-le": ["plain", "基线"],
    "utf-16-be": ["plain", "基线"],
    "gbk": ["基线", "长", "case_测试a", "A长b", "长a短", "S1长序列", "合计"],
    "cp1252": ["café", "time (µs)", "Größe", "Müller – 5 €", "Überprüfung"],
}


PLACES = {
    "one row": "name,s0\r\n{0},128\r\n",
    "every row": "name,s0\n" + "".join(f"{{0}}{row},128\n" for row in range(30)),
    "after pages of ASCII": "name,s0\n" + "the plain case,128\n" * 12_000 + "{0},128\n",
}


@pytest.mark.parametrize(
    ("encoding", "name", "place"),
    [
        (encoding, name, place)
        for encoding, names in TEXTS.items()
        for name in names
        for place in PLACES
        if encoding != "gbk" or place == "one row"  # one short name amid much ASCII is too little to tell GBK by
    ],
)
def test_decodes(encoding, name, place):
    text = PLACES[place].format(name)
    assert decode(text.encode(encoding), "f").splitlines() == text.splitlines()


def test_a_word_that_the_locale_left_undecoded():
    assert as_text("Größe".encode().decode("ascii", "surrogateescape")) == as_text("Größe") == "Größe"
    assert as_text(os.fsdecode("基线.toml".encode("gbk"))).encode().endswith(b".toml")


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


posix = pytest.mark.skipif(os.name != "posix", reason="needs modes and links")


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_a_replaced_file_keeps_its_mode_and_its_link(tmp_path, mode):
    file, link = tmp_path / "f", tmp_path / "link"
    file.write_text("old")
    file.chmod(mode)
    link.symlink_to(file)
    write_atomically(link, "new")
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode), link.is_symlink()) == ("new", mode, True)


def test_a_write_protected_file_is_left_alone(tmp_path):
    (file := tmp_path / "f").write_text("old")
    file.chmod(0o444)
    with pytest.raises(InputError, match="it is write-protected"):
        write_atomically(file, "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f", "old")]
