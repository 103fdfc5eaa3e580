import errno
import os
from pathlib import Path

import pytest

from visionscore.tools import rename


@pytest.mark.parametrize(
    ("pattern", "flags", "status", "expected_files"),
    [
        (r"(\d)_sal", [], 0, ["in/d/1.png", "in/d/2.png", "in/d/x.png"]),
        (r"(1)_sal", ["--dst-dir", "out"], 0, ["*", "out/d/1.png"]),
        (r"(\d)_sal", ["--dry-run"], 0, ["*"]),
        (r"\d_(sal)", [], 2, ["*"]),  # Two files would get the same name.
        (r"(\d", [], 2, ["*"]),
    ],
)
def test_rename_applies_all_moves_or_none(pattern, flags, status, expected_files):
    initial_files = ["in/d/1_sal.png", "in/d/2_sal.png", "in/d/x.png"]
    Path("in/d").mkdir(parents=True)
    for name in initial_files:
        Path(name).touch()

    flags = ["--src-dir", "in", "--src-pattern", pattern, "--dst-pattern", r"\1", *flags]
    assert rename.main(flags) == status

    expected = initial_files + expected_files[1:] if expected_files[0] == "*" else expected_files
    assert sorted(path.as_posix() for path in Path().rglob("*.png")) == expected


def test_rename_onto_existing_file_exits_2(capsys):
    Path("d").mkdir()
    for name in ("a", "b"):
        Path(f"d/{name}.png").write_text(name)

    assert rename.main(["--src-dir=.", "--src-pattern=/a", "--dst-pattern=/b"]) == 2
    assert Path("d/b.png").read_text() == "b"
    assert "would replace" in capsys.readouterr().err


def test_failed_copy_leaves_no_partial_file(monkeypatch, capsys):
    def write_half(path, content):
        with path.open("wb") as stream:
            stream.write(content[:1])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("in/é d").mkdir(parents=True)
    Path("in/é d/a.png").write_text("whole")
    monkeypatch.setattr(Path, "write_bytes", write_half)

    assert rename.main(["--src-dir=in", "--src-pattern=a", "--dst-pattern=b", "--dst-dir=out"]) == 2
    assert "No space left" in capsys.readouterr().err
    assert not list(Path("out/é d").iterdir())
