"""TrackEval's flags and default directories, and their translation into config entries."""

import argparse
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from visionscore.utils.cli import create_integer_parser, parse_path
from visionscore.utils.errors import InputError, format_unknown_name
from visionscore.utils.io.files import list_directory
lazy from visionscore.utils.config import ConfigEntry


class Benchmark(NamedTuple):
    """TrackEval's defaults for one format."""

    directory: str  # Relative to data/gt and to data/trackers.
    flags: str = ""  # The keys of _FORMAT_FLAGS that it accepts, separated by spaces.
    split: str = ""
    split_template: str = ""  # The subdirectory of `directory` that contains a split's files.
    name: str = ""
    aliases: Sequence[str] = ()  # Its names in TrackEval's scripts, where they differ from ours.


_CONFIG_SOURCE = Path("the flags")
_SIMILARITY = "GIOU BASE_METRIC"
_SEQUENCES = "SEQMAP_FILE SEQMAP_FOLDER SEQ_INFO GT_LOC_FORMAT"
_MOT_FLAGS = f"{_SIMILARITY} {_SEQUENCES} BENCHMARK SKIP_SPLIT_FOL DO_PREPROC"
_MOTS_FLAGS = f"{_SEQUENCES} SKIP_SPLIT_FOL"
_TEMPLATE = "{benchmark}-{split}"
_MOT = Benchmark("mot_challenge", _MOT_FLAGS, "train", _TEMPLATE)
BENCHMARKS = frozendict(
    motchallenge=_MOT._replace(name="MOT17", aliases=["mot_challenge"]),
    headtracking=_MOT._replace(name="HT", aliases=["headtracking_challenge"]),
    personpath22=Benchmark(
        "person_path_22", _MOT_FLAGS, "test", _TEMPLATE, "person_path_22", ["person_path_22"]
    ),
    cmc=Benchmark("cmc", _MOT_FLAGS),
    kitti=Benchmark("kitti/kitti_2d_box_train", f"{_SIMILARITY} SEQMAP_FILE", "training"),
    bdd100k=Benchmark("bdd100k/bdd100k_val", _SIMILARITY, aliases=["bdd"]),
    mots=_MOT._replace(flags=_MOTS_FLAGS, name="MOTS", aliases=["mots_challenge"]),
    kitti_mots=Benchmark("kitti/kitti_mots_val", _SEQUENCES, "val"),
    davis=Benchmark("davis/davis_unsupervised_val", "SEQMAP_FILE SEQ_INFO MAX_DETECTIONS"),
    youtube_vis=Benchmark("youtube_vis", "", "train_sub_split", "youtube_vis_{split}"),
    tao=Benchmark("tao/tao_training", f"{_SIMILARITY} MAX_DETECTIONS"),
    tao_ow=Benchmark("tao/tao_training", f"{_SIMILARITY} MAX_DETECTIONS SUBSET"),
    robmots=Benchmark("rob_mots", "ROBMOTS_SUB_BENCHMARKS", "train", "{split}", "", ["rob_mots"]),
    burst=Benchmark("burst/val", "MAX_DETECTIONS SUBSET EXEMPLAR_GUIDED", aliases=["burst_ow"]),
)
_METRIC_NAMES = frozendict(
    HOTA="hota",
    CLEAR="clear",
    Identity="identity",
    VACE="vace",
    IDEucl="ideucl",
    JAndF="jf",
    TrackMAP="trackmap",
    OSPADetection="ospa",
    OSPATrack="ospa2",
)
_IGNORED_DIRECTORIES = ("__MACOSX", "__pycache__")
_IGNORED_FLAGS = (
    *("PRINT_CONFIG", "TIME_PROGRESS", "DISPLAY_LESS_PROGRESS", "INPUT_AS_ZIP"),
    *("BREAK_ON_ERROR", "RETURN_ON_ERROR", "LOG_ON_ERROR"),
)


def _parse_boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"must be True or False, not {text!r}")
    return text.lower() == "true"


def _parse_metric(text: str) -> str:
    for trackeval_name, metric_name in _METRIC_NAMES.items():
        if text.lower() in (trackeval_name.lower(), metric_name):
            return metric_name
    raise argparse.ArgumentTypeError(format_unknown_name("metric", text, _METRIC_NAMES))


_DEFAULT_HELP = "default: %(default)s"
_BOOLEAN: dict[str, Any] = {"type": _parse_boolean, "metavar": "True|False"}
_NAME_LIST: dict[str, Any] = {"nargs": "+", "metavar": "NAME"}
_FORMAT_FLAGS: dict[str, dict[str, Any]] = {
    "BENCHMARK": {"metavar": "NAME", "help": _DEFAULT_HELP},
    "SKIP_SPLIT_FOL": {**_BOOLEAN, "help": "True: omit the directory <BENCHMARK>-<SPLIT_TO_EVAL>"},
    "DO_PREPROC": {**_BOOLEAN, "help": "default: True, if the ground truth has classes"},
    "SEQMAP_FILE": {"type": parse_path, "metavar": "F"},
    "SEQMAP_FOLDER": {"type": parse_path, "metavar": "D"},
    "SEQ_INFO": {**_NAME_LIST, "help": "the sequences to score"},
    "GT_LOC_FORMAT": {"metavar": "TEXT", "help": "such as {gt_folder}/{seq}/gt/gt_val_half.txt"},
    "GIOU": {**_BOOLEAN, "help": "default: False"},
    "BASE_METRIC": {"type": str.upper, "choices": ["IOU", "GIOU", "EUCLIDEAN"]},
    "MAX_DETECTIONS": {"type": create_integer_parser(0), "metavar": "N", "help": "0 for no limit"},
    "SUBSET": {"metavar": "NAME", "help": "of the open world: all, known, unknown, distractor"},
    "EXEMPLAR_GUIDED": _BOOLEAN,
    "ROBMOTS_SUB_BENCHMARKS": _NAME_LIST,
}
_OPTION_KEYS = frozendict(
    CLASSES_TO_EVAL="classes",
    THRESHOLD="threshold",
    SEQ_INFO="sequences",
    MAX_DETECTIONS="max_detections",
    SUBSET="subset",
    ROBMOTS_SUB_BENCHMARKS="benchmarks",
)
"""The dataset option for each flag whose value needs no translation."""


def add_flags(parser: argparse.ArgumentParser, format_name: str) -> None:
    benchmark = BENCHMARKS[format_name]
    parser.set_defaults(**dict.fromkeys(_FORMAT_FLAGS))
    parser.set_defaults(format_name=format_name, BENCHMARK=benchmark.name)
    add = parser.add_argument_group("what to score").add_argument
    for flag, role in (("--GT_FOLDER", "gt"), ("--TRACKERS_FOLDER", "trackers")):
        default_path = f"data/{role}/{benchmark.directory}"
        add(flag, type=parse_path, default=default_path, metavar="D", help=_DEFAULT_HELP)
    add("--TRACKERS_TO_EVAL", **_NAME_LIST, help="default: all")
    add("--TRACKER_SUB_FOLDER", metavar="D", help="default: data, or the tracker's directory")
    add("--SPLIT_TO_EVAL", metavar="NAME", help=benchmark.split and f"default: {benchmark.split}")
    add("--CLASSES_TO_EVAL", **_NAME_LIST)
    add("--METRICS", **_NAME_LIST, type=_parse_metric, default=[], help=", ".join(_METRIC_NAMES))
    add("--THRESHOLD", type=float, metavar="X", help="of CLEAR, Identity and IDEucl")
    for flag in benchmark.flags.split():
        add(f"--{flag}", **_FORMAT_FLAGS[flag])

    add = parser.add_argument_group("execution and output").add_argument
    add("--USE_PARALLEL", **_BOOLEAN, help="default: True")
    add("--NUM_PARALLEL_CORES", type=create_integer_parser(1), metavar="N")
    add("--OUTPUT_FOLDER", type=parse_path, metavar="D", help="default: the trackers' directory")
    add("--OUTPUT_SUB_FOLDER", default="", metavar="D")
    add("--TRACKER_DISPLAY_NAMES", **_NAME_LIST, help="one for each of --TRACKERS_TO_EVAL")
    for flag in ("PRINT_RESULTS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "OUTPUT_EMPTY_CLASSES"):
        add(f"--{flag}", **_BOOLEAN, default=True, help=_DEFAULT_HELP)
    add("--PLOT_CURVES", **_BOOLEAN, default=True, help=_DEFAULT_HELP)
    add("--PRINT_ONLY_COMBINED", **_BOOLEAN, default=False, help=_DEFAULT_HELP)
    add("--RECORD_JSON", type=parse_path, metavar="F", help="all scores, for plot.py and tables")
    for flag in _IGNORED_FLAGS:
        add(f"--{flag}", help=argparse.SUPPRESS)


class TrackEvalConfig:
    """Translates the parsed flags into paths and config entries."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._benchmark = benchmark = BENCHMARKS[args.format_name]
        self._split = args.SPLIT_TO_EVAL or benchmark.split
        template = benchmark.split_template
        self._split_name = template.format(benchmark=args.BENCHMARK, split=self._split)
        subdirectory = "" if args.SKIP_SPLIT_FOL else self._split_name
        self._gt_path: Path = args.GT_FOLDER / subdirectory
        self._trackers_path: Path = args.TRACKERS_FOLDER / subdirectory
        self.dataset_name: str = self._split_name if "-" in self._split_name else args.format_name
        paths = {"--GT_FOLDER": self._gt_path, "--TRACKERS_FOLDER": self._trackers_path}
        for flag, path in paths.items():
            if not os.path.exists(path):
                message = f"{path} does not exist"
                if subdirectory and "SKIP_SPLIT_FOL" in benchmark.flags and path.parent.exists():
                    message += f"; --SKIP_SPLIT_FOL True omits {subdirectory}"
                raise InputError(flag, "", message)

    def find_trackers(self) -> dict[str, str]:
        """Return each selected tracker's directory name, by its display name."""
        args, root = self._args, self._trackers_path
        directory_names = (entry.name for entry in list_directory(root) if entry.is_dir())
        available_names = [name for name in directory_names if name not in _IGNORED_DIRECTORIES]
        for name in args.TRACKERS_TO_EVAL or ():
            if not (root / name).is_dir():
                message = format_unknown_name("tracker", name, available_names)
                raise InputError("--TRACKERS_TO_EVAL", "", message)
        names = args.TRACKERS_TO_EVAL or available_names
        if not names:
            message = "has no tracker subdirectory; eval.py --gt PATH --pred PATH requires none"
            raise InputError(root, "", message)
        if not (display_names := args.TRACKER_DISPLAY_NAMES):
            # Scripts pass '' for predictions that are directly in --TRACKERS_FOLDER.
            return {name or root.resolve().name: name for name in names}
        if not len(names) == len(display_names) == len(set(display_names)):
            message = f"expected {len(names)} distinct names, one per tracker"
            raise InputError("--TRACKER_DISPLAY_NAMES", "", message)
        return dict(zip(display_names, names, strict=True))

    def get_output_directory(self, tracker: str) -> Path:
        root = self._args.OUTPUT_FOLDER or self._trackers_path
        return Path(root, tracker, self._args.OUTPUT_SUB_FOLDER)

    def build_method_entry(self, tracker: str) -> ConfigEntry:
        directory, subdirectory = self._trackers_path / tracker, self._args.TRACKER_SUB_FOLDER
        path = directory / ("data" if subdirectory is None else subdirectory)
        if not path.exists() and (zip_path := Path(f"{path}.zip")).exists():
            path = zip_path
        elif not path.exists() and subdirectory is None:
            path = directory
        return ConfigEntry(_CONFIG_SOURCE, "", {"path": str(path)})

    def build_dataset_entry(self) -> ConfigEntry:
        args, format_name = self._args, self._args.format_name
        options = {key: getattr(args, flag) for flag, key in _OPTION_KEYS.items()}
        options |= {"seqmap": self._find_seqmap(), "similarity": self._get_similarity()}
        if args.DO_PREPROC is False and format_name != "cmc":
            options["preprocess"] = False
        if format_name == "motchallenge":
            options["benchmark"] = args.BENCHMARK
        if format_name in ("kitti", "kitti_mots") and not options["seqmap"]:
            options["split"] = args.SPLIT_TO_EVAL
        if args.command == "burst_ow":
            options["mode"] = "open_world"
        elif args.EXEMPLAR_GUIDED:
            options["mode"] = "exemplar_guided"
        fields = {"task": "tracking", "format": format_name, **self._get_gt_path_fields()}
        fields |= {key: value for key, value in options.items() if value is not None}
        return ConfigEntry(_CONFIG_SOURCE, "", fields)

    def _get_gt_path_fields(self) -> dict[str, str]:
        """Return ``path`` and, for --GT_LOC_FORMAT, the ``gt_file`` relative to it."""
        template, gt_path = self._args.GT_LOC_FORMAT, str(self._gt_path)
        if not template:
            return {"path": gt_path}
        if self._args.format_name == "kitti_mots":
            match = re.fullmatch(r"(.*?)(/label_02|/instances_txt)?/{seq}\.txt", template)
            if not match:
                raise InputError("--GT_LOC_FORMAT", "", "must end in /{seq}.txt")
            return {"path": match[1].replace("{gt_folder}", gt_path)}
        pattern = template.replace("{gt_folder}", gt_path)
        return {"path": gt_path, "gt_file": os.path.relpath(pattern, gt_path).replace(os.sep, "/")}

    def _find_seqmap(self) -> str | None:
        args = self._args
        if args.SEQMAP_FILE:
            return str(args.SEQMAP_FILE)
        file_name = f"{self._split_name or 'all'}.txt"
        if args.format_name == "kitti_mots":
            file_name = f"{self._split}.seqmap"
        if args.SEQMAP_FOLDER:
            return str(args.SEQMAP_FOLDER / file_name)
        default_path = args.GT_FOLDER / "seqmaps" / file_name
        has_default = "SEQMAP_FOLDER" in self._benchmark.flags and default_path.is_file()
        return str(default_path) if has_default else None

    def _get_similarity(self) -> str | None:
        base_metric: str | None = self._args.BASE_METRIC
        uses_giou = self._args.GIOU
        if not base_metric:
            return {True: "giou", False: "iou", None: None}[uses_giou]
        if uses_giou is not None and uses_giou != (base_metric == "GIOU"):
            raise InputError("--GIOU", "", f"{uses_giou} contradicts --BASE_METRIC {base_metric}")
        return base_metric.lower()
