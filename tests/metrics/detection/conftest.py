import json
from pathlib import Path

import numpy as np
import pytest

WIDTH, HEIGHT = 512, 256
CLASSES = {1: "ant", 2: "bee", 5: "cow", 9: "dog"}
"""As in COCO, the ids are not consecutive."""


class SyntheticData:
    """Annotations and results that can be written in any format. Each writer returns its config.

    Coordinates are integers and the image sides powers of 2, so every format is exact.
    """

    size, classes = (WIDTH, HEIGHT), CLASSES

    def __init__(self, image_count=40, seed=0):
        rng = np.random.default_rng(seed)
        self.image_ids = list(range(1, image_count + 1))
        self.annotations, self.results = [], []
        for image_id in np.repeat(self.image_ids, 3).tolist():
            height = rng.integers(14, 40)
            box = np.array([rng.integers(130, 380), rng.integers(60, 200), 3 * height, height])
            ids = {"image_id": image_id, "category_id": int(rng.choice(list(CLASSES)))}
            self.annotations.append(ids | {"bbox": box.tolist(), "id": len(self.annotations) + 1})
            for max_noise, max_score in (([2, 2, 2, 2], 1), ([30, 30, 0, 0], 0.6)):
                noise = rng.integers(-max_noise[0], max_noise[0] + 1, 4) * np.sign(max_noise)
                score = round(rng.random() * max_score, 6)
                self.results.append(ids | {"bbox": (box + noise).tolist(), "score": score})

    def write_dataset(self, format_name, **options):
        defaults = getattr(self, f"_write_{format_name}_dataset")()
        return {"task": "detection", "format": format_name} | defaults | options

    def write_results(self, format_name, get_changes=lambda result: {}, **options):
        results = [result | get_changes(result) for result in self.results]
        return {"path": getattr(self, f"_write_{format_name}_results")(results), **options}

    def write_files(self, format_name, **options):
        """Write the dataset with ``options``, and the results in the same format."""
        return self.write_dataset(format_name, **options), self.write_results(format_name)

    def _write_coco_dataset(self):
        images = [
            {"id": id_, "file_name": f"{id_:04}.jpg", "width": WIDTH, "height": HEIGHT}
            for id_ in self.image_ids
        ]
        categories = [{"id": id_, "name": name} for id_, name in CLASSES.items()]
        content = {"images": images, "categories": categories, "annotations": self.annotations}
        Path("gt.json").write_text(json.dumps(content))
        return {"path": "gt.json"}

    def _write_coco_results(self, results):
        Path("results.json").write_text(json.dumps(results))
        return "results.json"

    def _write_yolo_dataset(self):
        self._write_image_files("labels", ".txt", self.annotations, format_yolo_line)
        return {"path": "labels", "classes": list(CLASSES.values()), "image_size": self.size}

    def _write_yolo_results(self, results):
        self._write_image_files("yolo", ".txt", results, format_yolo_line)
        return "yolo"

    def _write_voc_dataset(self):
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        template = f"<annotation>{size}{{}}</annotation>"
        self._write_image_files("xml", ".xml", self.annotations, format_voc_object, template)
        return {"path": "xml", "classes": list(CLASSES.values())}

    def _write_voc_results(self, results):
        Path("voc").mkdir(exist_ok=True)
        for class_id, name in CLASSES.items():
            lines = [
                join_fields(f"{result['image_id']:04}", result["score"], *get_voc_corners(result))
                for result in results
                if result["category_id"] == class_id
            ]
            Path("voc", f"comp4_det_{name}.txt").write_text("\n".join(lines))
        return "voc"

    def _write_image_files(self, directory, suffix, records, format_record, template="{}\n"):
        Path(directory).mkdir(exist_ok=True)
        for image_id in self.image_ids:
            lines = [format_record(record) for record in records if record["image_id"] == image_id]
            Path(directory, f"{image_id:04}{suffix}").write_text(template.format("\n".join(lines)))


def join_fields(*fields):
    return " ".join(map(str, fields))


def get_voc_corners(record):
    x, y, w, h = record["bbox"]
    return x + 1, y + 1, x + w, y + h


def format_voc_object(record):
    corners = zip(("xmin", "ymin", "xmax", "ymax"), get_voc_corners(record), strict=True)
    box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in corners)
    return f"<object><name>{CLASSES[record['category_id']]}</name><bndbox>{box}</bndbox></object>"


def format_yolo_line(record):
    x, y, w, h = np.divide(record["bbox"], (WIDTH, HEIGHT) * 2)
    class_index = list(CLASSES).index(record["category_id"])
    return join_fields(class_index, x + w / 2, y + h / 2, w, h, record.get("score", ""))


@pytest.fixture
def data():
    return SyntheticData()
