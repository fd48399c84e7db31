"""``python -m mclsearch.predict``"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from mclsearch import command
from mclsearch.config.options import Text
from mclsearch.config.request import parse
from trainables.frozen import Frozen


class PredictOptions(Frozen):
    model: Text
    """A folder that train wrote: OUT/models/NAME."""
    input: Text
    """Signals (an image, a folder of images, a CSV of paths, .npy, .npz) or measurements (.npy, .npz, CSV)."""
    kind: Literal["auto", "signals", "measurements"] = "auto"
    """What the input holds. auto tells them apart by shape."""
    reconstructions: Text | None = None
    """For a lifelong model: a new folder for PNG files of its reconstructions, or a new .npy file."""


def predict(given: dict[str, object]) -> None:
    """Write predictions as CSV to standard output, from signals or from a sensor's measurements."""
    options = parse(PredictOptions, given)
    from mclsearch.files import csv_text
    from mclsearch.final.prediction import predictions, reconstructions, save_images

    folder = Path(options.model).expanduser()
    if options.reconstructions:
        columns, images = reconstructions(folder, options.input)
        save_images(images, Path(options.reconstructions).expanduser())
    else:
        columns = predictions(folder, options.input, options.kind)
    sys.stdout.write(csv_text([dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]))


def main(arguments: Sequence[str] | None = None) -> int:
    return command.run("predict", predict, [PredictOptions], arguments)


if __name__ == "__main__":
    sys.exit(main())
