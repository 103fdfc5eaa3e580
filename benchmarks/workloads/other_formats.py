#!/usr/bin/env python3
"""Write the data of the detection and tracking workloads in another format."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import detection
import numpy as np
import tracking
import tracking_masks
from common import (
    ConfigEntries,
    FloatArray,
    JsonObject,
    create_parser,
    scale_count,
    write_configs,
    write_text,
)
from pycocotools import mask as coco_mask

type MaskRows = list[tuple[int, int, str]]
"""Rows of frame, track id and RLE string."""

HEIGHT, WIDTH = 720, 1280


def generate_coco(directory: Path, seed: int, scale: float) -> tuple[JsonObject, list[JsonObject]]:
    """Return the COCO workload's ground truth and detections, and leave no file in `directory`."""
    detection.write_coco(directory, scale, seed, ["results"])
    paths = directory / "instances.json", directory / "results.json"
    ground_truth, detections = (json.loads(path.read_bytes()) for path in paths)
    for path in paths:
        path.unlink()
    return ground_truth, detections


def write_coco_masks(directory: Path, seed: int, scale: float) -> ConfigEntries:
    """Write a fifth of the COCO workload, with an ellipse as each detection's mask."""
    ground_truth, detections = generate_coco(directory, seed, scale / 5)
    shapes = {image["id"]: (image["height"], image["width"]) for image in ground_truth["images"]}
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    for record in detections:
        box = np.array(record["bbox"])
        polygon = box[:2] + box[2:] * (1 + 0.88 * np.c_[np.cos(angles), np.sin(angles)]) / 2
        (rle,) = coco_mask.frPyObjects([polygon.ravel().tolist()], *shapes[record["image_id"]])
        record["segmentation"] = rle | {"counts": rle["counts"].decode()}
    write_text(directory / "instances.json", json.dumps(ground_truth))
    write_text(directory / "results.json", json.dumps(detections))
    entry = {"task": "detection", "format": "coco", "path": "instances.json", "iou_type": "segm"}
    return entry, {"method": "results.json"}


def write_yolo(directory: Path, seed: int, scale: float) -> ConfigEntries:
    ground_truth, detections = generate_coco(directory, seed, scale)
    for role, records in (("gt", ground_truth["annotations"]), ("pred", detections)):
        text_by_image = {image["id"]: "" for image in ground_truth["images"]}
        for record in records:
            x, y, w, h = (value / 640 for value in record["bbox"])
            values = f"{x + w / 2:.6g} {y + h / 2:.6g} {w:.6g} {h:.6g} {record.get('score', '')}"
            text_by_image[record["image_id"]] += f"{record['category_id']} {values.strip()}\n"
        for image_id, text in text_by_image.items():
            write_text(directory / role / f"{image_id:012}.txt", text)
    entry = {"task": "detection", "format": "yolo", "path": "gt", "image_size": [640, 640]}
    return entry, {"method": "pred"}


def write_voc(directory: Path, seed: int, scale: float) -> ConfigEntries:
    ground_truth, detections = generate_coco(directory, seed, scale)
    xml_by_image = {image["id"]: "" for image in ground_truth["images"]}
    for record in ground_truth["annotations"]:
        x, y, w, h = map(round, record["bbox"])
        corners = zip(("xmin", "ymin", "xmax", "ymax"), (x, y, x + w, y + h), strict=True)
        box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in corners)
        name = f"<name>class{record['category_id']}</name><difficult>0</difficult>"
        xml_by_image[record["image_id"]] += f"<object>{name}<bndbox>{box}</bndbox></object>\n"
    for image_id, xml in xml_by_image.items():
        write_text(directory / "gt" / f"{image_id}.xml", f"<annotation>\n{xml}</annotation>\n")
    lines_by_class = {record["category_id"]: [] for record in ground_truth["annotations"]}
    for record in detections:
        x, y, w, h = record["bbox"]
        line = f"{record['image_id']} {record['score']} {x:.1f} {y:.1f} {x + w:.1f} {y + h:.1f}\n"
        lines_by_class.get(record["category_id"], []).append(line)
    for class_id, lines in lines_by_class.items():
        write_text(directory / "pred" / f"class{class_id}.txt", "".join(lines))
    return {"task": "detection", "format": "voc", "path": "gt"}, {"method": "pred"}


def write_box_tables(directory: Path, seed: int, scale: float) -> ConfigEntries:
    def format_row(record: JsonObject) -> str:
        return ",".join(map(str, (record["image_id"], record["category_id"], *record["bbox"])))

    ground_truth, detections = generate_coco(directory, seed, scale)
    gt_lines = ["sample,label,x,y,w,h", *map(format_row, ground_truth["annotations"])]
    gt_lines += [f"{image['id']},,,,," for image in ground_truth["images"]]
    pred_lines = ["sample,label,x,y,w,h,score"]
    pred_lines += [f"{format_row(record)},{record['score']}" for record in detections]
    write_text(directory / "gt.csv", "\n".join(gt_lines))
    write_text(directory / "pred.csv", "\n".join(pred_lines))
    entry = {"format": "boxes", "path": "gt.csv", "thresholds": 0.5, "box_format": "xywh"}
    return {"task": "detection", **entry}, {"method": "pred.csv"}


def build_tracking_entries(format_name: str) -> ConfigEntries:
    return {"task": "tracking", "format": format_name, "path": "gt"}, {"tracker": "pred"}


def generate_box_sequences(
    seed: int, scale: float
) -> Iterator[tuple[str, int, FloatArray, FloatArray]]:
    """Yield the name, frame count, ground truth and prediction of 7 of mot17's 21 sequences."""
    rng, profile = np.random.default_rng(seed), tracking.PROFILES["mot17"]
    for index, (length, pedestrians_per_frame) in enumerate(profile.sequences[:7]):
        frame_count = scale_count(length, scale, min_count=2)
        tables = tracking.generate_sequence(rng, profile, frame_count, pedestrians_per_frame)
        yield f"{index:04}", frame_count, *tables


def write_mot_variant(format_name: str, directory: Path, seed: int, scale: float) -> ConfigEntries:
    for name, frame_count, gt_rows, pred_rows in generate_box_sequences(seed, scale):
        write_text(directory / f"gt/{name}/seqinfo.ini", f"[Sequence]\nseqLength={frame_count}\n")
        if format_name == "headtracking":
            gt_rows[:, 7] = np.minimum(gt_rows[:, 7], 4)  # it has only four classes
        for path, rows in ((f"gt/{name}/gt/gt.txt", gt_rows), (f"pred/{name}.txt", pred_rows)):
            if format_name == "cmc":  # extrude the boxes to 3D, in meters
                rows = np.insert(rows, [4, 6], [0, 200], axis=1)
                rows[:, 2:8] /= 100
            row_format = "%d,%d" + ",%.5g" * (rows.shape[1] - 2) + "\n"
            tracking.write_rows(directory / path, rows, row_format)
    return build_tracking_entries(format_name)


def write_kitti_tracking(directory: Path, seed: int, scale: float) -> ConfigEntries:
    def format_rows(rows: FloatArray, suffix: str = "") -> str:
        return "".join(
            f"{frame - 1:.0f} {track_id:.0f} {'Car' if x > 900 else 'Pedestrian'} 0 0 -1 "
            f"{x:.2f} {y:.2f} {x + w:.2f} {y + h:.2f} -1 -1 -1 -1000 -1000 -1000 -10{suffix}\n"
            for frame, track_id, x, y, w, h in rows[:, :6].tolist()
        )

    seqmap = ""
    for name, frame_count, gt_rows, pred_rows in generate_box_sequences(seed, scale):
        seqmap += f"{name} empty 000000 {frame_count:06}\n"
        pedestrian_rows = gt_rows[gt_rows[:, 7] == tracking.PEDESTRIAN]
        write_text(directory / f"gt/label_02/{name}.txt", format_rows(pedestrian_rows))
        write_text(directory / f"pred/{name}.txt", format_rows(pred_rows, suffix=" 0.9"))
    write_text(directory / "gt/evaluate_tracking.seqmap.training", seqmap)
    return build_tracking_entries("kitti")


def write_bdd100k(directory: Path, seed: int, scale: float) -> ConfigEntries:
    class_names = ["pedestrian", "rider", "car", "bus", "truck", "train", "motorcycle", "bicycle"]
    for name, frame_count, gt_rows, pred_rows in generate_box_sequences(seed, scale):
        pedestrian_rows = gt_rows[gt_rows[:, 7] == tracking.PEDESTRIAN]
        for role, rows in (("gt", pedestrian_rows), ("pred", pred_rows)):
            frames = [{"index": index, "labels": []} for index in range(frame_count)]
            for frame, track_id, x, y, w, h in rows[:, :6].round(2).tolist():
                label = {"id": f"{track_id:08.0f}", "category": class_names[int(x // 240) % 8]}
                box = {"x1": x, "y1": y, "x2": round(x + w, 2), "y2": round(y + h, 2)}
                frames[int(frame) - 1]["labels"].append(label | {"box2d": box})
            write_text(directory / role / f"{name}.json", json.dumps(frames))
    return build_tracking_entries("bdd100k")


def generate_mask_sequences(
    seed: int, scale: float, frame_count: int
) -> Iterator[tuple[str, MaskRows, MaskRows]]:
    """Yield each sequence's name, ground truth and prediction: 2400 frames in all at scale 1."""

    def encode_frame(frame: int, labels: tracking_masks.LabelImage) -> MaskRows:
        rows = map(str.split, tracking_masks.format_mots_lines(frame, labels))
        return [(frame, int(row[1]), row[5]) for row in rows if row[2] != "10"]  # no ignore region

    rng = np.random.default_rng(seed)
    for index in range(scale_count(2400 / frame_count, scale)):
        gt_masks, pred_masks = [], []
        frames = tracking_masks.generate_frames(rng, frame_count, (WIDTH, HEIGHT), 8, (90, 50), 0.7)
        for frame, (gt_labels, pred_labels) in enumerate(frames):
            gt_masks += encode_frame(frame, gt_labels)
            pred_masks += encode_frame(frame, pred_labels)
        yield f"{index:04}", gt_masks, pred_masks


def format_mask_rows(masks: MaskRows, constant_columns: str) -> str:
    return "".join(
        f"{frame} {track_id} {1 + track_id % 2} {constant_columns} {rle}\n"
        for frame, track_id, rle in masks
    )


def write_kitti_mots(directory: Path, seed: int, scale: float) -> ConfigEntries:
    frame_count, seqmap = 200, ""
    for name, gt_masks, pred_masks in generate_mask_sequences(seed, scale, frame_count):
        seqmap += f"{name} empty 0 {frame_count - 1}\n"
        for path, masks in (("gt/label_02", gt_masks), ("pred", pred_masks)):
            text = format_mask_rows(masks, f"{HEIGHT} {WIDTH}")
            write_text(directory / path / f"{name}.txt", text)
    write_text(directory / "gt/evaluate_mots.seqmap.val", seqmap)
    return build_tracking_entries("kitti_mots")


def write_robmots(directory: Path, seed: int, scale: float) -> ConfigEntries:
    frame_count, seqmap = 200, ""
    for name, gt_masks, pred_masks in generate_mask_sequences(seed, scale, frame_count):
        seqmap += f"{name} {frame_count} {HEIGHT} {WIDTH}\n"
        for path, masks in (("gt/ovis/data", gt_masks), ("pred/ovis", pred_masks)):
            text = format_mask_rows(masks, f"1 {HEIGHT} {WIDTH}")
            write_text(directory / path / f"{name}.txt", text)
    write_text(directory / "gt/ovis/seqmap.txt", seqmap)
    write_text(directory / "gt/ovis/clsmap.txt", "1 2\n")
    return build_tracking_entries("robmots")


def write_youtube_vis(directory: Path, seed: int, scale: float) -> ConfigEntries:
    frame_count = 30

    def build_tracks(video_id: int, masks: MaskRows) -> list[JsonObject]:
        rles_by_track: dict[int, list[Any]] = defaultdict(lambda: [None] * frame_count)
        for frame, track_id, rle in masks:
            rles_by_track[track_id][frame] = {"size": [HEIGHT, WIDTH], "counts": rle}
        return [
            {
                "video_id": video_id,
                "category_id": 1 + (video_id + track_id % 2) % 40,
                "segmentations": rles,
                "score": 1 / (1 + track_id % 2000),
            }
            for track_id, rles in rles_by_track.items()
        ]

    videos, gt_tracks, pred_tracks = [], [], []
    sequences = generate_mask_sequences(seed, scale, frame_count)
    for video_id, (name, gt_masks, pred_masks) in enumerate(sequences, 1):
        file_names = [f"{name}/{frame:05}.jpg" for frame in range(frame_count)]
        videos.append({"id": video_id, "file_names": file_names, "height": HEIGHT, "width": WIDTH})
        gt_tracks += build_tracks(video_id, gt_masks)
        pred_tracks += build_tracks(video_id, pred_masks)
    categories = [{"id": n, "name": f"class{n}"} for n in range(1, 41)]
    ground_truth = {"videos": videos, "categories": categories, "annotations": gt_tracks}
    write_text(directory / "gt/truth.json", json.dumps(ground_truth))
    write_text(directory / "pred/results.json", json.dumps(pred_tracks))
    return build_tracking_entries("youtube_vis")


def write_burst(directory: Path, seed: int, scale: float) -> ConfigEntries:
    frame_count = 30

    def build_sequence(index: int, name: str, masks: MaskRows) -> JsonObject:
        segmentations: list[JsonObject] = [{} for _ in range(frame_count)]
        for frame, track_id, rle in masks:
            segmentations[frame][str(track_id)] = {"rle": rle, "score": 1 / (1 + track_id % 2000)}
        class_ids = {str(track_id): 2000 + index + track_id % 2 for _, track_id, _ in masks}
        return {
            "dataset": "set",
            "seq_name": name,
            "height": HEIGHT,
            "width": WIDTH,
            "neg_category_ids": [],
            "not_exhaustive_category_ids": [],
            "annotated_image_paths": [f"frame{frame:04}.jpg" for frame in range(frame_count)],
            "track_category_ids": class_ids,
            "segmentations": segmentations,
        }

    gt_sequences, pred_sequences = [], []
    sequences = generate_mask_sequences(seed, scale, frame_count)
    for index, (name, gt_masks, pred_masks) in enumerate(sequences):
        gt_sequences.append(build_sequence(index, name, gt_masks))
        pred_sequences.append(build_sequence(index, name, pred_masks))
    categories = [{"id": n, "name": f"class{n}"} for n in range(2000, 2001 + len(gt_sequences))]
    ground_truth = {"split": "val", "categories": categories, "sequences": gt_sequences}
    write_text(directory / "gt.json", json.dumps(ground_truth))
    write_text(directory / "pred.json", json.dumps({"sequences": pred_sequences}))
    return {"task": "tracking", "format": "burst", "path": "gt.json"}, {"tracker": "pred.json"}


def write_tao_ow(directory: Path, seed: int, scale: float) -> ConfigEntries:
    tracking_masks.write_tao(directory, np.random.default_rng(seed), scale)
    return build_tracking_entries("tao_ow")


WRITERS: dict[str, Callable[[Path, int, float], ConfigEntries]] = {
    "coco-masks": write_coco_masks,
    "yolo": write_yolo,
    "voc": write_voc,
    "boxes": write_box_tables,
    **{name: partial(write_mot_variant, name) for name in ("headtracking", "personpath22", "cmc")},
    "kitti-tracking": write_kitti_tracking,
    "bdd100k": write_bdd100k,
    "kitti_mots": write_kitti_mots,
    "robmots": write_robmots,
    "youtube_vis": write_youtube_vis,
    "burst": write_burst,
    "tao_ow": write_tao_ow,
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("format", choices=WRITERS)
    args = parser.parse_args()
    entries = WRITERS[args.format](args.output_directory, args.seed, args.scale)
    write_configs(args.output_directory, args.format, entries)


if __name__ == "__main__":
    main()
