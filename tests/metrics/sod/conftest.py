from pathlib import Path

import cv2
import numpy as np
import pytest


@pytest.fixture
def write_image():
    def write_file(path, values, dtype=np.uint8):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        encoded = cv2.imencode(Path(path).suffix, np.asarray(values, dtype))[1]
        Path(path).write_bytes(encoded.tobytes())

    return write_file
