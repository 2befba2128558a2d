"""Reading users' images: Parquet files as Hugging Face exports them, or a folder for each class."""

from collections.abc import Callable, Mapping
from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image

from miaudit.arrays import Array
from miaudit.data.columns import find_column
from miaudit.data.dataset import Dataset, check_size
from miaudit.data.table_files import read_parquet
from miaudit.errors import AuditError
from miaudit.progress import Progress

EIGHT_BIT_GREY = {"1", "L", "LA"}
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")

Process = Callable[[Image.Image], Array]


def read_images(paths: list[Path], label: str | None = None, image: str | None = None) -> Dataset:
    return Dataset.labelled(*read_parquet_images(paths, label, image))


def image_suffixes() -> set[str]:
    return {end for end, kind in Image.registered_extensions().items() if kind in FORMATS}


def read_image_folder(
    folder: Path, side: int | None, process: Process | None = None
) -> tuple[Array, Array, list[str]]:
    """Return the pixels, the labels and the file names of the images in `folder/CLASS/**`."""
    suffixes = image_suffixes()
    names = [
        path.relative_to(folder)
        for path in sorted(folder.glob("*/**/*"))
        if path.suffix.lower() in suffixes
    ]
    names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    if not names:
        raise AuditError(f"{folder} should hold a folder of images for each class, and has none.")
    pixels = decode_images(
        {str(folder / name): folder / name for name in names}, folder, side, process
    )
    return pixels, np.array([name.parts[0] for name in names]), [name.as_posix() for name in names]


def read_parquet_images(
    paths: list[Path],
    label: str | None,
    image: str | None = None,
    side: int | None = None,
    process: Process | None = None,
) -> tuple[Array, Array]:
    """Return the pixels and the labels, by default from `label` or CIFAR-100's `fine_label`."""
    files, labels = {}, []
    for path in paths:
        table = read_parquet(path)
        wanted = label or ("fine_label" if "fine_label" in table.column_names else "label")
        column = table[find_column(wanted, table.column_names, path)]
        if column.null_count:
            raise AuditError(f"{path}: {column.null_count} images have no '{wanted}'.")
        labels += column.to_pylist()
        for row, cell in enumerate(_encoded_images(table, image, path)):
            files[f"{path}, row {row}"] = BytesIO(cell or b"")
    if -1 in labels:
        raise AuditError(
            f"{labels.count(-1)} images in {paths[0].parent} have the label -1, which marks "
            "unlabelled images. Leave out the files that hold them."
        )
    if not files:
        raise AuditError(f"{paths[0]} holds no images.")
    return decode_images(files, paths[0].parent, side, process), np.array(labels)


def _encoded_images(table: pa.Table, image: str | None, path: Path) -> list[bytes | None]:
    columns = [field.name for field in table.schema if holds_images(field.type)]
    if not columns or (image is None and len(columns) > 1):
        raise AuditError(
            f"{path} should have one column of encoded images, and has {len(columns)}. "
            f"Its columns are {table.column_names}; `image` picks among several."
        )
    cells = table[find_column(image or columns[0], columns, path)].to_pylist()
    return [cell["bytes"] if isinstance(cell, dict) else cell for cell in cells]


def holds_images(kind: pa.DataType) -> bool:
    """Return whether a column of this type holds bytes, alone or in a struct."""
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def decode_images(
    files: Mapping[str, Path | BytesIO],
    folder: Path,
    side: int | None,
    process: Process | None = None,
) -> Array:
    """Decode images, keyed by what messages call them. Grey ones beside colour ones become RGB.

    A model's own `process` gives each image with its channels first. The result has them last.
    """
    decoded: list[Array] = []
    progress = Progress("Decoding images", len(files))
    for place, source in files.items():
        try:
            with Image.open(source, formats=FORMATS) as opened:
                if opened.mode[0] in "IF":
                    raise AuditError(f"{place}: the image has more than 8 bits a channel.")
                picture = opened.convert("L" if opened.mode in EIGHT_BIT_GREY else "RGB")
        except (OSError, Image.DecompressionBombError) as error:
            raise AuditError(f"{place}: there is no readable image.") from error
        if side:
            picture = picture.resize((side, side), Image.Resampling.BILINEAR)
        pixels = (
            process(picture).transpose(1, 2, 0) if process else np.atleast_3d(np.asarray(picture))
        )
        first = decoded[0] if decoded else pixels
        if pixels.shape[:2] != first.shape[:2]:
            raise AuditError(
                f"{place}: the image is {pixels.shape[1]}×{pixels.shape[0]}, and the first "
                f"is {first.shape[1]}×{first.shape[0]}. Resize them all to one size."
            )
        check_size(folder, len(files) * pixels.nbytes)
        decoded.append(pixels)
        progress.advance()
    shape = max(each.shape for each in decoded)
    return np.stack([np.broadcast_to(each, shape) for each in decoded])
