import shutil
import zipfile
from pathlib import Path

import pytest

from visionscore.utils.errors import InputError
from visionscore.utils.io.archives import FileTree
from visionscore.utils.io.files import read_file_head


@pytest.mark.parametrize("path", ["tree", "tree.zip"])
def test_file_tree_lists_zip_and_directory_identically(path):
    for name in ("b.txt", "a/c.txt", "a/.DS_Store", "__MACOSX/a/c.txt"):
        Path("tree", name).parent.mkdir(parents=True, exist_ok=True)
        Path("tree", name).write_text(name)
    shutil.make_archive("tree", "zip", "tree")

    tree = FileTree.from_path(path)

    assert (list(tree.list_files()), list(tree.list_directories())) == (["b.txt"], ["a"])
    assert {name: file.read_text() for name, file in tree.walk_files().items()} == {
        "b.txt": "b.txt",
        "a/c.txt": "a/c.txt",
    }
    assert tree.find_file("a/c.txt").get_size() == 7
    assert tree.find_file("a") is None
    assert tree.find_file("b.txt/x") is None


def test_damaged_zip_raises_error_with_path():
    with zipfile.ZipFile("valid.zip", "w") as archive:
        archive.writestr("a.txt", "some text")
    content = Path("valid.zip").read_bytes()
    Path("truncated.zip").write_bytes(content[:40])
    Path("changed.zip").write_bytes(content.replace(b"some", b"same"))

    with pytest.raises(
        InputError, match=r"truncated\.zip: is neither a directory nor a complete zip"
    ):
        FileTree.from_path("truncated.zip")
    with pytest.raises(InputError, match=r"changed\.zip/a\.txt: cannot be extracted"):
        FileTree.from_path("changed.zip").find_file("a.txt").read()


@pytest.mark.parametrize(
    ("names", "expected_path"),
    [
        (["a/b/x.txt", "__MACOSX/a/x.txt"], "tree.zip/a"),
        (["a/x.txt", "b/x.txt"], "tree.zip"),
        (["a/x.txt", "x.txt"], "tree.zip"),
        (["x.txt"], "tree.zip"),
    ],
)
def test_enter_only_directory_descends_one_level_if_it_has_no_siblings(names, expected_path):
    with zipfile.ZipFile("tree.zip", "w") as archive:
        for name in names:
            archive.writestr(name, "")

    assert FileTree.from_path("tree.zip").enter_only_directory().path == Path(expected_path)


def test_enter_only_directory_does_not_descend_outside_zip():
    Path("tree/a").mkdir(parents=True)

    assert FileTree.from_path("tree").enter_only_directory().path == Path("tree")


@pytest.mark.parametrize("path", ["tree", "tree.zip"])
@pytest.mark.parametrize(
    ("size", "tail_size", "expected"),
    [(3, 0, b"012"), (3, 2, b"01289"), (8, 8, b"0123456789"), (20, 20, b"0123456789")],
)
def test_read_file_head_returns_head_and_tail_without_overlap(path, size, tail_size, expected):
    Path("tree").mkdir()
    Path("tree/a.txt").write_bytes(b"0123456789")
    shutil.make_archive("tree", "zip", "tree")

    assert read_file_head(FileTree.from_path(path).find_file("a.txt"), size, tail_size) == expected
