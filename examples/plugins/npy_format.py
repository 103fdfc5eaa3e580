"""A segmentation format: one ``<name>.npy`` per image, with a boolean mask or a map in 0..1.

python eval.py --plugin examples/plugins/npy_format.py --gt masks --pred maps --format npy
"""

import io

import numpy as np

import visionscore
from visionscore.metrics.sod.structures import Mask, resize_to_mask


class NpyReader(visionscore.DatasetReader):
    default_metrics = ("sm", "mae")

    def __init__(self, config, required_inputs):
        samples = [visionscore.Sample(name, files) for name, files in list_files(config).items()]
        self.dataset = visionscore.DatasetInfo(samples=samples, has_image_samples=True)

    def find_predictions(self, method, missing):
        location, samples = method.fields["path"], self.dataset.samples
        return visionscore.PredictionFiles.from_names(location, samples, list_files(method))

    def read_ground_truth(self, samples):
        return [Mask(read_levels(sample.files[0]), threshold=128) for sample in samples]

    def read_prediction(self, files, ground_truth, executor):
        maps = []
        for sample_files, mask in zip(files.sample_files, ground_truth, strict=True):
            # A sample has no file under --missing empty.
            levels = read_levels(sample_files[0]) if sample_files else np.zeros_like(mask.pixels)
            maps.append(resize_to_mask(levels, mask, is_video=False))
        return maps


def list_files(config):
    paths = sorted(config.resolve_path(config.fields["path"]).glob("*.npy"))
    return {path.stem: (visionscore.InputFile(path),) for path in paths}


def read_levels(file):
    values = np.load(io.BytesIO(file.read()))
    if values.ndim != 2 or not 0 <= values.min() <= values.max() <= 1:
        raise visionscore.InputError(file, "", "expected a 2D array of values from 0 to 1")
    return np.rint(values * 255.0).astype(np.uint8)


visionscore.register_format("sod", "npy", NpyReader)
