"""Lists a dataset's sequences and their lengths, in the layouts of MOTChallenge and KITTI."""

import configparser
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta

from ....utils.datasets import Sample
from ....utils.errors import InputError
from ....utils.io.archives import FileTree
from ....utils.io.files import InputFile
from ..structures import MAX_FRAME_COUNT
from .base import AnyReader, Options
from .file_search import GT_FILE, SEQUENCES_OPTION, find_files, select_sequences

type FrameCount = Annotated[int, Meta(ge=1, le=MAX_FRAME_COUNT)]

_DETECTOR_SUFFIX = re.compile(r"-(DPM|FRCNN|SDP)$")


class TextOptions(Options, kw_only=True):
    sequences: list[str] | dict[str, FrameCount | None] | None = None  # type: ignore[assignment]
    seqmap: str | None = None


class MotLayoutOptions(TextOptions, kw_only=True):
    gt_file: str = GT_FILE


class KittiLayoutOptions(TextOptions, kw_only=True):
    split: str | None = None


class KittiLayout(NamedTuple):
    directory_names: Sequence[str]  # The first that exists has the files.
    seqmap_stem: str
    default_split: str


KITTI = KittiLayout(["label_02"], "evaluate_tracking.seqmap", "training")
KITTI_MOTS = KittiLayout(["label_02", "instances_txt"], "evaluate_mots.seqmap", "val")


class SequenceInfo(NamedTuple):
    file: InputFile
    frame_count: int = 0  # 0 if unknown
    frame_count_source: str = ""
    image_size: tuple[int, int] | None = None  # width and height


def create_sequence_sample(name: str, *files: InputFile) -> Sample:
    """MOT17 has each video once per public detector, and the copies are resampled together."""
    return Sample(name, files, resampling_unit=_DETECTOR_SUFFIX.sub("", name))


def list_mot_sequences(reader: AnyReader, options: MotLayoutOptions) -> dict[str, SequenceInfo]:
    """List one directory per sequence, each with an optional ``seqinfo.ini``, or flat files."""
    gt_file = options.gt_file
    tree, files = _match_template(FileTree.from_path(reader.path), gt_file)
    seqmap = resolve_seqmap(reader, options.seqmap) or _find_mot_seqmap(tree)
    if options.sequences is not None:
        names, seqmap = list(options.sequences), None
        if "{seq}" not in gt_file and len(names) == 1 and (file := tree.find_file(gt_file)):
            files = {names[0]: file}
    elif seqmap:
        names = _read_seqmap(seqmap, files or find_files(tree, ".txt")[1])
    else:
        files = files or find_files(tree, ".txt")[1]
        names = list(files)
    if missing_names := [name for name in names if name not in files]:
        files |= find_files(tree, ".txt", missing_names)[1]
    frame_counts = _get_requested_frame_counts(options)
    return {
        name: _apply_seqinfo(SequenceInfo(files[name], *frame_counts.get(name, ())), tree, name)
        for name in select_sequences(names, files, tree, f"{gt_file} or {{seq}}.txt", seqmap)
    }


def list_kitti_sequences(
    reader: AnyReader, options: KittiLayoutOptions, layout: KittiLayout
) -> dict[str, SequenceInfo]:
    """A seqmap line has the name first and the length fourth. In KITTI MOTS these are the
    sequence number and the last frame."""
    tree = FileTree.from_path(reader.path)
    is_mots = layout is KITTI_MOTS
    seqmap_name = f"{layout.seqmap_stem}.{options.split or layout.default_split}"
    seqmap = resolve_seqmap(reader, options.seqmap) or tree.find_file(seqmap_name)
    if options.split and not seqmap:
        raise reader.config.create_error(f"{tree} has no {seqmap_name}", "split")
    frame_counts: dict[str, tuple[int, str]] = {}
    for location, fields in split_lines(seqmap, r"[\s,;]+") if seqmap else ():
        if len(fields) < 4:
            message = "expected a name, two more fields and the length: 0012 empty 000000 000078"
            raise InputError(seqmap, location, message)
        name = fields[0].zfill(4) if is_mots else fields[0]
        frame_count = parse_frame_count(fields[3], seqmap, location, offset=int(is_mots))
        frame_counts[name] = frame_count, str(seqmap)
    names = list(frame_counts) if seqmap else None
    if options.sequences is not None:
        names, seqmap = list(options.sequences), None
    candidates = filter(None, map(tree.list_directories().get, layout.directory_names))
    directory, files = find_files(next(candidates, tree), ".txt", names)
    pattern = f"{layout.directory_names[0]}/{{seq}}.txt or {{seq}}.txt"
    names = select_sequences(names, files, directory, pattern, seqmap)
    frame_counts |= _get_requested_frame_counts(options)
    return {name: SequenceInfo(files[name], *frame_counts.get(name, ())) for name in names}


def resolve_seqmap(reader: AnyReader, raw_path: str | None) -> InputFile | None:
    return InputFile(reader.config.resolve_path(raw_path, "seqmap")) if raw_path else None


def split_lines(file: InputFile, separator_pattern: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the location and the fields of each line that is not blank."""
    for line_number, line in enumerate(file.read_text().splitlines(), 1):
        fields = [field.strip(' "') for field in re.split(separator_pattern, line.strip())]
        if fields[0]:
            yield f"line {line_number}", fields


def parse_frame_count(token: str, source: object, location: str, offset: int = 0) -> int:
    digits = re.fullmatch(r"0*([0-9]{1,12})(\.0*)?", token)
    if not digits or not 1 <= int(digits[1]) + offset <= MAX_FRAME_COUNT:
        message = f"{token!r:.40} is not a number of frames from 1 to {MAX_FRAME_COUNT:,}"
        raise InputError(source, location, message)
    return int(digits[1]) + offset


def _match_template(tree: FileTree, template: str) -> tuple[FileTree, dict[str, InputFile]]:
    """Return the root of ``template``, and the files that match it by sequence name."""
    head, placeholder, tail = template.replace("\\", "/").partition("{seq}")
    parent_path, _, prefix = head.rpartition("/")
    parent: FileTree | None = tree if tree.is_zipped else FileTree(tree.path / parent_path)
    for part in Path(parent_path).parts if tree.is_zipped else ():
        parent = parent and parent.list_directories().get(part)
    files = {}
    if placeholder and parent and (parent.is_zipped or parent.path.is_dir()):
        suffix_pattern = re.escape(tail.partition("/")[0]).replace(r"\{seq\}", r"\1")
        for entry in parent.list_directories() if "/" in tail else parent.list_files():
            match = re.fullmatch(f"{re.escape(prefix)}(.+){suffix_pattern}", entry)
            if match and (file := tree.find_file(template.replace("{seq}", match[1]))):
                files[match[1]] = file
    if not files and tree.is_zipped and len(directories := tree.list_directories()) == 1:
        nested_root, files = _match_template(directories.popitem()[1], template)
        return nested_root if files else tree, files
    return tree, files


def _find_mot_seqmap(tree: FileTree) -> InputFile | None:
    """Look at the default paths of TrackEval, DanceTrack and CMC."""
    path = Path(os.path.abspath(tree.path))
    parent = FileTree(path.parent)
    return (
        parent.find_file(f"seqmaps/{path.name}.txt")
        or parent.find_file(f"{path.name}_seqmap.txt")
        or tree.find_file("seqmaps/all.txt")
    )


def _read_seqmap(file: InputFile, existing_names: Collection[str]) -> list[str]:
    """The first line is a header unless it names a sequence."""
    first_fields = [fields[0] for _, fields in split_lines(file, "[,;\t]")]
    names = [name if name in existing_names else name.split()[0] for name in first_fields]
    return list(dict.fromkeys(names if names and names[0] in existing_names else names[1:]))


def _get_requested_frame_counts(options: TextOptions) -> Mapping[str, tuple[int, str]]:
    counts = options.sequences if isinstance(options.sequences, dict) else {}
    return {name: (count, SEQUENCES_OPTION) for name, count in counts.items() if count}


def _apply_seqinfo(info: SequenceInfo, tree: FileTree, name: str) -> SequenceInfo:
    if not (file := tree.find_file(f"{name}/seqinfo.ini")):
        return info
    parser = configparser.ConfigParser(
        interpolation=None, strict=False, allow_no_value=True, inline_comment_prefixes=("#", ";")
    )
    try:
        parser.read_file(line.strip() for line in file.read_text().splitlines())
    except configparser.Error as error:
        if info.frame_count:
            return info
        raise InputError(file, "", f"not an ini file: {error.message.splitlines()[0]}") from None
    for section in (parser[title] for title in parser.sections() if title.lower() == "sequence"):
        if not info.frame_count and (token := section.get("seqLength")):
            frame_count = parse_frame_count(token, file, "seqLength")
            info = info._replace(frame_count=frame_count, frame_count_source=str(file))
        size_text = f"{section.get('imWidth')} {section.get('imHeight')}"
        if size := re.fullmatch(r"([1-9][0-9]{0,8}) ([1-9][0-9]{0,8})", size_text):
            info = info._replace(image_size=(int(size[1]), int(size[2])))
    return info
