"""Small seeded datasets in the mask and large-vocabulary tracking formats.

Each writer creates `gt` and `pred` in the working directory.
"""

import itertools
import json
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

HEIGHT, WIDTH = 36, 48
SIZE_COLUMNS = f"{HEIGHT} {WIDTH}"
IGNORE_LABEL = 255
FALSE_POSITIVE_IDS = (30, 31, 32)
METHOD_ENTRY = {"path": "pred"}
# Two known categories, an unknown one, one that BURST merges into the next, and a distractor.
TAO_CLASS_IDS = [4, 13, 3, 153, 943, 20]


def build_dataset_entry(format_name, **options):
    return {"task": "tracking", "format": format_name, "path": "gt", **options}


def write_file(path, content):
    """Write a string as it is, and anything else as JSON."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))


def write_png(path, labels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(np.asarray(labels, np.uint8))
    image.putpalette(list(range(256)) * 3)
    image.save(path)


def encode_rle(mask):
    return coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()


def create_column_mask(start, stop):
    """Return a mask of the columns from `start` to `stop`, exclusive."""
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[:, start:stop] = True
    return mask


def format_mots_line(frame, track_id, class_id, mask):
    return f"{frame} {track_id} {class_id} {SIZE_COLUMNS} {encode_rle(mask)}\n"


def format_column_line(frame, track_id, class_id, start, stop):
    return format_mots_line(frame, track_id, class_id, create_column_mask(start, stop))


def write_mots_sequence(gt_lines, pred_lines):
    """Write the sequence `s` of two frames, and return its dataset and method entries."""
    write_file("gt/s.txt", "".join(gt_lines))
    write_file("pred/s.txt", "".join(pred_lines))
    return build_dataset_entry("mots", sequences={"s": 2}), METHOD_ENTRY


def generate_frames(rng, frame_count=7, track_count=5):
    """Yield ground-truth and predicted label images. An id switch adds 10 to a predicted id."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]

    def fill_ellipse(image, center, radii, label):
        image[((y - center[0]) / radii[0]) ** 2 + ((x - center[1]) / radii[1]) ** 2 <= 1] = label

    start_centers = rng.random((track_count, 2)) * (HEIGHT, WIDTH)
    velocities, radii = rng.normal(0, 1, (track_count, 2)), rng.uniform(2, 11, (track_count, 2))
    switch_frames = rng.integers(0, 2 * frame_count, track_count)
    ignore_center = rng.random(2) * (HEIGHT, WIDTH)
    for frame in range(frame_count):
        gt_labels, pred_labels = np.zeros((2, HEIGHT, WIDTH), np.uint8)
        fill_ellipse(gt_labels, ignore_center, (9, 12), IGNORE_LABEL)
        for pred_id in FALSE_POSITIVE_IDS:
            center = ignore_center + rng.normal(0, 8, 2)
            fill_ellipse(pred_labels, center, rng.uniform(0.5, 6, 2), pred_id)
        for index in range(track_count):
            center = start_centers[index] + frame * velocities[index]
            if frame != 3 and rng.random() < 0.9:
                fill_ellipse(gt_labels, center, radii[index], index + 1)
            if rng.random() < 0.9:
                pred_id = index + 11 if frame > switch_frames[index] else index + 1
                fill_ellipse(pred_labels, center + rng.normal(0, 0.5, 2), radii[index], pred_id)
        yield gt_labels, pred_labels


def split_masks(labels):
    return [(label, labels == label) for label in np.unique(labels).tolist() if label]


def split_object_masks(labels):
    return [(label, mask) for label, mask in split_masks(labels) if label != IGNORE_LABEL]


def assign_classes(rng, class_ids):
    """Return the class of each track id. An id switch keeps the class 80% of the time."""
    classes = {track_id: class_ids[track_id % len(class_ids)] for track_id in range(10)}
    for track_id in range(10, 40):
        keeps_class = rng.random() < 0.8
        classes[track_id] = classes[track_id % 10] if keeps_class else int(rng.choice(class_ids))
    return classes


def generate_box_corners(rng, mask):
    y, x = np.nonzero(mask)
    return (np.array([x.min(), y.min(), x.max() + 1, y.max() + 1]) + rng.random(4) / 2).round(1)


def write_mots(rng, is_kitti=False):
    names = ["0002", "0007"]
    for name in names:
        classes = assign_classes(rng, [2, 1]) | {IGNORE_LABEL: 10}
        gt_lines, pred_lines = [], []
        for frame, images in enumerate(generate_frames(rng), 0 if is_kitti else 1):
            for lines, labels in zip((gt_lines, pred_lines), images, strict=True):
                for track_id, mask in split_masks(labels):
                    lines.append(format_mots_line(frame, track_id, classes[track_id], mask))
        gt_path = f"gt/label_02/{name}.txt" if is_kitti else f"gt/{name}/gt/gt.txt"
        write_file(gt_path, "".join(gt_lines))
        write_file(f"pred/{name}.txt", "".join(pred_lines))
        if not is_kitti:
            write_file(f"gt/{name}/seqinfo.ini", "[Sequence]\nseqLength=7\n")
    if is_kitti:
        seqmap = "".join(f"{name} empty 000000 000006\n" for name in names)
        write_file("gt/evaluate_mots.seqmap.val", seqmap)


def write_davis(rng):
    for name, track_count in (("bear", 2), ("crowd", 9)):
        frames = generate_frames(rng, track_count=track_count)
        for frame, (gt_labels, pred_labels) in enumerate(frames):
            pred_labels[pred_labels >= rng.choice([6, 20, 40])] = 0
            write_png(f"gt/{name}/{frame:05}.png", gt_labels)
            write_png(f"pred/{name}/{frame:05}.png", pred_labels)


def write_robmots(rng, benchmarks=("ovis", "waymo")):
    for benchmark in benchmarks:
        write_file(f"gt/{benchmark}/clsmap.txt", "1 3 6\n")
        write_file(f"gt/{benchmark}/seqmap.txt", f"a 7 {SIZE_COLUMNS}\nb 7 {SIZE_COLUMNS} 6\n")
        for name in "ab":
            classes, gt_lines, pred_lines = assign_classes(rng, [1, 3, 6, 8]), [], []
            for frame, (gt_labels, pred_labels) in enumerate(generate_frames(rng)):
                classes[IGNORE_LABEL] = rng.choice([100, 101, 103])
                for track_id, mask in split_masks(gt_labels):
                    box = " ".join(map(str, generate_box_corners(rng, mask)))
                    geometry = box if benchmark == "waymo" else f"{SIZE_COLUMNS} {encode_rle(mask)}"
                    gt_lines.append(f"{frame} {track_id} {classes[track_id]} 1 {geometry}\n")
                for track_id, mask in split_masks(pred_labels):
                    geometry = f"{SIZE_COLUMNS} {encode_rle(mask)}"
                    pred_lines.append(f"{frame} {track_id} {classes[track_id]} 0.5 {geometry}\n")
            write_file(f"gt/{benchmark}/data/{name}.txt", "".join(gt_lines))
            write_file(f"pred/{benchmark}/{name}.txt", "".join(pred_lines))


def write_youtube_vis(rng):
    def count_runs(mask):
        return np.diff(np.flatnonzero(np.diff(np.r_[0, mask.T.ravel(), 2])), prepend=0).tolist()

    def encode_track(masks, encode_counts):
        return [
            {"size": [HEIGHT, WIDTH], "counts": encode_counts(mask)} if mask.any() else None
            for mask in masks
        ]

    videos, annotations, pred_tracks = [], [], []
    for video_id, name in enumerate("cab"):
        videos.append({"id": video_id, "file_names": [f"{name}/{frame}.jpg" for frame in range(7)]})
        classes = assign_classes(rng, [1, 2])
        gt_video, pred_video = map(np.array, zip(*generate_frames(rng), strict=True))
        for track_id, masks in split_object_masks(gt_video):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "video_id": video_id,
                    "category_id": classes[track_id],
                    "segmentations": encode_track(masks, count_runs),
                    "areas": (masks.sum(axis=(1, 2)) * int(rng.integers(1, 500))).tolist(),
                    "iscrowd": int(rng.random() < 0.2),
                    "height": HEIGHT,
                    "width": WIDTH,
                }
            )
        for track_id, masks in split_object_masks(pred_video) + split_object_masks(gt_video)[:2]:
            pred_tracks.append(
                {
                    "video_id": video_id,
                    "category_id": classes[track_id],
                    "score": round(rng.random(), 1),
                    "segmentations": encode_track(masks, encode_rle),
                }
            )
    categories = [{"id": 1, "name": "ape"}, {"id": 2, "name": "bee"}, {"id": 3, "name": "cow"}]
    ground_truth = {"videos": videos, "categories": categories, "annotations": annotations}
    write_file("gt/a.json", ground_truth)
    write_file("pred/a.json", rng.permutation(pred_tracks).tolist())


def generate_category_lists(rng):
    class_ids = rng.choice(TAO_CLASS_IDS, 3, replace=False).tolist()
    return {"neg_category_ids": class_ids[:2], "not_exhaustive_category_ids": class_ids[2:]}


def build_tao_categories():
    return [{"id": class_id, "name": f"class_{class_id}"} for class_id in TAO_CLASS_IDS]


def write_tao(rng):
    videos, images, tracks, annotations, detections = [], [], [], [], []
    image_ids = itertools.count(100)
    for video_id, name in enumerate(["val/c", "val/a", "val/b"]):
        videos.append({"id": video_id, "name": name, **generate_category_lists(rng)})
        classes = assign_classes(rng, rng.permutation(TAO_CLASS_IDS)[:4].tolist())
        classes |= {track_id: int(rng.choice(TAO_CLASS_IDS)) for track_id in FALSE_POSITIVE_IDS}
        tracks += [
            {"id": 100 * video_id + label, "category_id": classes[label], "video_id": video_id}
            for label in range(1, 6)
        ]
        for frame, label_images in enumerate(generate_frames(rng, frame_count=12)):
            image_id = next(image_ids)
            images.append({"id": image_id, "video_id": video_id, "frame_index": 30 * frame})
            for records, labels in zip((annotations, detections), label_images, strict=True):
                for label, mask in split_object_masks(labels):
                    lower, upper = np.split(6 * generate_box_corners(rng, mask), 2)
                    records.append(
                        {
                            "image_id": image_id,
                            "video_id": video_id,
                            "track_id": 100 * video_id + label,
                            "category_id": classes[label],
                            "bbox": [*lower, *(upper - lower)],
                            "area": (upper - lower).prod(),
                            "score": round(rng.random(), 1),
                        }
                    )
    categories = build_tao_categories()
    categories[4]["merged"] = [{"id": 153}]
    ground_truth = {"videos": videos, "images": images, "tracks": tracks, "categories": categories}
    write_file("gt/a.json", ground_truth | {"annotations": annotations, "info": [], "licenses": []})
    write_file("pred/a.json", rng.permutation(detections).tolist())


def write_burst(rng, is_exemplar_guided=False):
    gt_sequences, pred_sequences = [], []
    max_track_id = 5 if is_exemplar_guided else 39
    for video_id, name in enumerate("cab", 1):
        classes = assign_classes(rng, rng.permutation(TAO_CLASS_IDS)[:4].tolist())
        metadata = {
            "id": video_id,
            "dataset": "set",
            "seq_name": name,
            "height": HEIGHT,
            "width": WIDTH,
            "annotated_image_paths": [f"frame{5 * frame}.jpg" for frame in range(7)],
            **generate_category_lists(rng),
        }
        videos = zip(*generate_frames(rng), strict=True)
        for sequences, video in zip((gt_sequences, pred_sequences), videos, strict=True):
            segmentations = [
                {
                    track_id: {"rle": encode_rle(mask), "score": round(rng.random(), 1)}
                    for track_id, mask in split_masks(labels)
                    if track_id <= max_track_id
                }
                for labels in video
            ]
            track_ids = itertools.chain(*segmentations, range(1, 6))
            track_classes = {track_id: classes[track_id] for track_id in track_ids}
            sequences.append(
                metadata | {"segmentations": segmentations, "track_category_ids": track_classes}
            )
    ground_truth = {"split": "val", "categories": build_tao_categories(), "sequences": gt_sequences}
    write_file("gt/all_classes.json", ground_truth)
    write_file("pred/a.json", {"split": "val", "sequences": pred_sequences})


WRITERS = frozendict(
    mots=write_mots,
    kitti_mots=partial(write_mots, is_kitti=True),
    davis=write_davis,
    robmots=write_robmots,
    youtube_vis=write_youtube_vis,
    tao=write_tao,
    tao_ow=write_tao,
    burst=write_burst,
)


def write_dataset(format_name, seed=0, **options):
    """Write a random dataset, and return its dataset and method entries."""
    WRITERS[format_name](np.random.default_rng(seed))
    return build_dataset_entry(format_name, **options), METHOD_ENTRY
