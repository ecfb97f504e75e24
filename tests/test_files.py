import sys
from types import SimpleNamespace

import pytest

from ringid._util import files


@pytest.mark.parametrize("content", [b"a b", b"a b\n", b"\xef\xbb\xbfa b\r\n\r\n"])
def test_a_secret_is_read_as_editors_save_it(tmp_path, content):
    (path := tmp_path / "secret").write_bytes(content)
    assert files.read_secret(path) == "a b"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot be read: No such file"),
        (b"\n", "is empty"),
        (b"a\nb", "more than one line"),
        ("ab".encode("utf-16"), "not UTF-8"),
        pytest.param(b"a" * 70_000, "over 65,536 bytes", id="long"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, cause):
    path = tmp_path / "secret"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        files.read_secret(path)


@pytest.mark.parametrize(
    ("hard", "refuses", "wanted", "least", "most"),
    [
        (-1, True, 50_000, 8960, 10_240),
        (-1, False, 50_000, 10_240, 10_240),
        (4096, True, 50_000, 4096, 4096),
        (-1, True, 5000, 5000, 5000),
        (-1, True, 100, 100, 100),
    ],
)
def test_the_limit_on_open_files_is_read_back(monkeypatch, hard, refuses, wanted, least, most):
    limits = [256, hard]

    def setrlimit(_, asked):  # as on macOS
        if refuses and asked[0] > 10_240:
            raise ValueError("not allowed to raise maximum limit")
        limits[0] = min(asked[0], 10_240)

    fake = SimpleNamespace(RLIMIT_NOFILE=7, RLIM_INFINITY=-1, getrlimit=lambda _: limits, setrlimit=setrlimit)
    monkeypatch.setitem(sys.modules, "resource", fake)
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="darwin"))
    assert least <= files.allow_open_files(wanted) <= most
    assert limits[0] >= max(least, 256)
