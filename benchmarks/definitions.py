"""The benchmarks of run.py: each is one of our commands on one workload, with its peers."""

from dataclasses import dataclass

CONFIG_FLAGS = "--dataset-json datasets.json --method-json methods.json"
EVAL = f"eval.py {CONFIG_FLAGS} --record-json $OUT/scores.json"
SOD = f"{EVAL} --metric-names sm wfm mae fmeasure em precision recall"
MOT = f"{EVAL} --metric-names hota clear identity"
SOD_TWO_METHODS = f"{SOD} --include-methods Sharp Hazy"
COMPARISON_FLAGS = "--intervals --compare-to"
READ_ONLY = ("read-only",)
COCO_PEERS = ("ultrafast", "hotcoco")
ALL_SOD_METRICS = (
    "sm wfm mae em msiou bimsiou graymsiou auc cm hce si_mae si_auc fmeasure si_fmeasure "
    "si_overall_fmeasure iou biiou sample_biiou si_biiou si_sample_biiou dice ber kappa"
)


@dataclass(frozen=True)
class Benchmark:
    workload: str
    """A script in workloads/, with its options."""
    command: str = EVAL
    """``$OUT`` is an empty directory, which also holds the result cache."""
    peers: tuple[str, ...] = ()
    setup_command: str = ""
    """Runs before `command`, and is not timed."""


RACES = {
    "sod": Benchmark("sod.py", SOD, ("pysodmetrics",)),
    "coco": Benchmark("detection.py", EVAL, COCO_PEERS),
    "coco8": Benchmark("detection.py --methods 8", EVAL, COCO_PEERS),
    "mot17": Benchmark("tracking.py", MOT, ("trackeval", "motrics")),
    "mot20": Benchmark("tracking.py --like mot20", MOT, ("trackeval", "motrics")),
    "mots": Benchmark("tracking_masks.py --format mots", EVAL, ("trackeval",)),
    "davis": Benchmark("tracking_masks.py --format davis", EVAL, ("trackeval",)),
    "tao": Benchmark("tracking_masks.py --format tao", EVAL, ("trackeval",)),
    "amodal": Benchmark("amodal.py", EVAL, READ_ONLY),
    "action": Benchmark("action.py", EVAL, READ_ONLY),
}

FORMATS = {
    "coco-masks": Benchmark("other_formats.py coco-masks", EVAL, COCO_PEERS),
    "kitti": Benchmark("detection.py --format kitti", EVAL, READ_ONLY),
    **{
        name: Benchmark(f"other_formats.py {name}", EVAL, READ_ONLY)
        for name in ("yolo", "voc", "boxes", "headtracking", "personpath22", "cmc")
    },
    **{
        name: Benchmark(f"other_formats.py {name}", MOT, ("trackeval",))
        for name in ("kitti-tracking", "bdd100k", "kitti_mots")
    },
    **{
        name: Benchmark(f"other_formats.py {name}", EVAL, READ_ONLY)
        for name in ("robmots", "youtube_vis", "burst", "tao_ow")
    },
}

EXTREMES = {
    **{
        name: Benchmark(f"extremes.py {name}", SOD, ("pysodmetrics",))
        for name in ("masks-4k", "methods-30", "masks-100k")
    },
    **{
        name: Benchmark(f"extremes.py {name}", EVAL, COCO_PEERS)
        for name in ("classes-1200", "images-100k", "boxes-1000")
    },
    **{
        name: Benchmark(f"extremes.py {name}", MOT, ("motrics",))
        for name in ("frames-100k", "crowd-1000", "new-ids")
    },
    "video-100k": Benchmark("extremes.py video-100k", EVAL, READ_ONLY),
}

FEATURES = {
    "sod-first": Benchmark("sod.py", SOD),
    "sod-no-cache": Benchmark("sod.py", f"{SOD} --no-cache"),
    "sod-cached": Benchmark("sod.py", SOD, setup_command=SOD),
    "sod-two-paths": Benchmark("sod.py", "eval.py --gt masks --pred Sharp Typical Hazy Square"),
    "sod-all-metrics": Benchmark(
        "sod.py", f"{EVAL} --include-methods Sharp --metric-names {ALL_SOD_METRICS}"
    ),
    "sod-resampled": Benchmark(
        "sod.py", f"{SOD_TWO_METHODS} {COMPARISON_FLAGS} Sharp", setup_command=SOD_TWO_METHODS
    ),
    "sod-report": Benchmark("sod.py", f"{SOD} --record-html $OUT/report.html"),
    "sod-check-path": Benchmark(
        "sod.py", "tools/check_path.py -d datasets.json -m methods.json", READ_ONLY
    ),
    "coco-all-metrics": Benchmark("detection.py", f"{EVAL} --metric-names coco errors operating"),
    "coco-resampled": Benchmark(
        "detection.py --methods 8",
        f"{EVAL} --include-methods method0 method1 {COMPARISON_FLAGS} method0",
    ),
    "coco-report": Benchmark("detection.py", f"{EVAL} --record-html $OUT/report.html"),
    "mot17-first": Benchmark("tracking.py", MOT),
    "mot17-all-metrics": Benchmark("tracking.py", f"{MOT} vace ospa ospa2"),
    "mot20-first": Benchmark("tracking.py --like mot20", MOT),
    "mot20-all-metrics": Benchmark("tracking.py --like mot20", f"{MOT} vace ospa ospa2"),
    "mot17-resampled": Benchmark(
        "tracking.py",
        "eval.py --gt gt/MOT17-train --pred A=trackers/MOT17-train/Tracker/data "
        f"B=trackers/MOT17-train/Tracker/data {COMPARISON_FLAGS} A",
    ),
    "mot17-report": Benchmark("tracking.py", f"{MOT} --record-html $OUT/report.html"),
    "mots-jf": Benchmark("tracking_masks.py --format mots", f"{EVAL} --metric-names jf"),
    "xlsx-30": Benchmark(
        "extremes.py methods-30", f"{EVAL} --record-xlsx $OUT/a.xlsx", setup_command=EVAL
    ),
    "plot-30": Benchmark(
        "extremes.py methods-30",
        "plot.py --records $OUT/scores.json --save-name $OUT/pr",
        setup_command=EVAL,
    ),
    "converter-30": Benchmark(
        "extremes.py methods-30",
        "tools/converter.py -i $OUT/scores.json -o $OUT/a.tex",
        setup_command=EVAL,
    ),
    "report-1200": Benchmark("extremes.py classes-1200", f"{EVAL} --record-html $OUT/report.html"),
    "small-sod": Benchmark("sod.py --scale 0.01", SOD, ("pysodmetrics",)),
    "small-coco": Benchmark("detection.py --scale 0.01", EVAL, COCO_PEERS),
    "small-mot": Benchmark("tracking.py --scale 0.01", MOT, ("trackeval", "motrics")),
}

GROUPS = frozendict(races=RACES, formats=FORMATS, extremes=EXTREMES, features=FEATURES)
