"""An audit's images, from a folder, from Parquet files, or from a table of their paths."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from miaudit.arrays import Array
from miaudit.config.audit import AuditSettings
from miaudit.data.dataset import check_size
from miaudit.data.images import decode_images, read_image_folder, read_parquet_images
from miaudit.errors import AuditError
from miaudit.models.base import Expectation
from miaudit.records.records import Records

RESCALING_OPTIONS = {"image_size", "mean", "std"}


def image_records(path: Path, settings: AuditSettings, expects: Expectation) -> Records:
    """Read a folder for each class, or Parquet files of encoded images."""
    if settings.person:
        raise AuditError(f"{path} holds images alone. --person needs a table or a .npz file.")
    side, process, names = settings.image_size, expects.process_image, None
    if files := sorted(path.glob("*.parquet")) if path.is_dir() else [path]:
        pixels, labels = read_parquet_images(files, settings.label, settings.image, side, process)
    else:
        pixels, labels, names = read_image_folder(path, side, process)
    images = _scaled(pixels, path, settings, expects)
    return Records.of(images, labels, id=None if names is None else np.array(names))


def with_images(
    records: Records, table: Path | str, settings: AuditSettings, expects: Expectation
) -> Records:
    """Replace the records' paths by their images. `table` is a file, or the name of a frame."""
    names = [str(cell) for cell in np.ravel(records.inputs)]
    # One folder serves the whole table, so that no image is taken for its namesake in the other.
    folders = [table.absolute().parent, Path.cwd()] if isinstance(table, Path) else [Path.cwd()]
    missing = {each: [n for n in names if not (each / n).is_file()] for each in folders}
    folder = min(missing, key=lambda each: len(missing[each]))
    if missing[folder]:
        raise AuditError(
            f"{table}: there is no image '{missing[folder][0]}' in {folder} "
            f"({len(missing[folder]):,} are missing). The paths should all be relative to the "
            "table's folder, or all to the working directory."
        )
    files = {f"{table}, record {row + 1} ({name})": folder / name for row, name in enumerate(names)}
    pixels = decode_images(files, folder, settings.image_size, expects.process_image)
    about = records.about if settings.id else records.about.assign(id=names)
    return replace(records, inputs=_scaled(pixels, folder, settings, expects), about=about)


def _scaled(pixels: Array, source: Path, settings: AuditSettings, expects: Expectation) -> Array:
    """Return decoded images as the model takes them: float32, with the channels first."""
    if expects.process_image:
        if settings.model_fields_set & RESCALING_OPTIONS:
            raise AuditError(
                "The model's processor resizes and scales its images. Leave out --image-size, "
                "--mean and --std."
            )
        return pixels.transpose(0, 3, 1, 2)
    check_size(source, 4 * pixels.nbytes)
    mean, std = (
        np.array(each, np.float32)[:, None, None] for each in (settings.mean, settings.std)
    )
    if {len(mean), len(std)} - {1, 3}:
        raise AuditError("--mean and --std take one number, or one for each of three channels.")
    return (pixels.transpose(0, 3, 1, 2) / np.float32(255) - mean) / std
