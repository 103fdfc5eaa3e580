"""Write the demo's synthetic data to examples/data: python examples/make_demo [TASK ...]"""

import runpy
import shutil
import sys
from pathlib import Path

GENERATOR_DIRECTORY = Path(__file__).resolve().parent

if __name__ == "__main__":
    sys.path.insert(0, str(GENERATOR_DIRECTORY.parent.parent))
    for task in sys.argv[1:] or sorted(path.stem for path in GENERATOR_DIRECTORY.glob("[a-z]*.py")):
        write_dataset = runpy.run_path(str(GENERATOR_DIRECTORY / f"{task}.py"))["write_dataset"]
        output_directory = GENERATOR_DIRECTORY.parent / "data" / task
        shutil.rmtree(output_directory, ignore_errors=True)
        output_directory.mkdir(parents=True)
        write_dataset(output_directory)
