import os

import pytest

from abgate.errors import InputError
from abgate.files import TextFile, read_text, refuse_overwriting, write_atomically

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", ["", "a", "£5", "café", "“Größe” – €5\n", "\x1b[1m", "a+b-c +AGE- ~{"])
def test_a_tiny_file_reads_the_same_in_every_encoding(tmp_path, text, encoding):
    (tmp_path / "f").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "f") == text


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_only_accent_may_be_at_the_end_of_a_large_file(tmp_path, encoding):
    text = "plain words\n" * 100_000 + "café"
    (tmp_path / "f").write_bytes(text.encode(encoding))
    with TextFile(tmp_path / "f").open() as file:
        assert file.read() == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Где мой заказ", "cp1251"),
        ("Gdzie jest moje zamówienie? Dziękuję", "cp1250"),
        ("Πού είναι η παραγγελία μου", "cp1253"),
        ("Siparişim nerede, teşekkürler", "cp1254"),
        ("איפה ההזמנה שלי", "cp1255"),
        ("أين طلبي", "cp1256"),
        ("我的订单在哪里", "gbk"),
        ("내 주문은 어디에 있나요", "cp949"),
        ("Où est ma commande ?", "cp1252"),
    ],
)
@pytest.mark.parametrize("rows", [1, 20])
def test_a_windows_code_page_is_read_and_named(tmp_path, caplog, text, encoding, rows):
    content = "input,expected\n" + f"{text},yes\n" * rows
    (tmp_path / "f").write_bytes(content.encode(encoding))
    assert read_text(tmp_path / "f") == content
    assert "is not UTF-8, and is read as" in caplog.text


@pytest.mark.parametrize(
    "cell",
    ["naïve", "£20", "déjà vu", "Noël", "très bien", "½ cup", "è", "5 µm", "sûr", "crêpe"],
)
@pytest.mark.parametrize("rows", [1, 200])
def test_a_few_western_letters_are_read_as_windows_1252(tmp_path, cell, rows):
    content = "input,expected\n" + "Where is my order,yes\n" * rows + f"{cell},yes\n"
    (tmp_path / "f").write_bytes(content.encode("cp1252"))
    assert read_text(tmp_path / "f") == content


def test_no_output_may_be_an_input_or_another_output_under_any_name(tmp_path):
    (tmp_path / "in").touch()
    (tmp_path / "link").symlink_to("in")
    with pytest.raises(InputError, match="link is one of the inputs"):
        refuse_overwriting([tmp_path / "link"], [None, tmp_path / "in"])
    with pytest.raises(InputError, match="written twice"):
        refuse_overwriting([tmp_path / "out", None, tmp_path / "sub" / ".." / "out"], [])
    refuse_overwriting([tmp_path / "out", os.devnull, os.devnull], [tmp_path / "in"])


def test_line_endings_become_line_feeds(tmp_path):
    (tmp_path / "f").write_bytes(b"a\r\nb\rc\n")
    assert read_text(tmp_path / "f") == "a\nb\nc\n"


@pytest.mark.parametrize(
    "content",
    [b"PK\x03\x04\x14\x00\x00\x00\x08\x00\xff\x81", "é\n".encode() * 50_000 + b"\xe9\n"],
    ids=["zip", "mixed"],
)
def test_what_is_not_text_in_one_encoding_is_refused(tmp_path, content):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_text(tmp_path / "f")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        read_text(tmp_path / "absent")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "f").write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "f") as file:
        file.write("new")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f", "old")]


def test_a_write_keeps_a_link_and_the_permissions(tmp_path):
    (tmp_path / "real").touch(mode=0o600)
    (tmp_path / "link").symlink_to("real")
    with write_atomically(tmp_path / "link") as file:
        file.write("half \ud83d")
    assert (tmp_path / "real").read_text() == "half \\ud83d"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with write_atomically(tmp_path / "pipe") as file:
        file.write("through")
    assert os.read(reader, 20) == b"through"
    os.close(reader)
