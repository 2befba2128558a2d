"""Users' images: Parquet files of encoded images, as Hugging Face exports them."""

from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from miaudit.arrays import Array
from miaudit.data.columns import find_column
from miaudit.data.dataset import Dataset, check_size
from miaudit.errors import AuditError
from miaudit.progress import Progress

EIGHT_BIT_GREY = {"1", "L", "LA"}


def read_images(paths: list[Path], label: str | None = None, image: str | None = None) -> Dataset:
    """Without `label`, the column is `label`, or `fine_label` as in CIFAR-100's export."""
    pixels: list[Array] = []
    labels = []
    for path in paths:
        try:
            table = pq.read_table(path)
        except pa.ArrowException as error:
            raise AuditError(f"{path} is not a readable Parquet file: {error}") from error
        wanted = label or ("fine_label" if "fine_label" in table.column_names else "label")
        column = table[find_column(wanted, table.column_names, path)]
        if column.null_count:
            raise AuditError(f"{path}: {column.null_count} images have no '{wanted}'.")
        labels += column.to_pylist()
        pixels += _decode(_encoded_images(table, image, path), path, pixels)
    if -1 in labels:
        raise AuditError(
            f"{labels.count(-1)} images in {paths[0].parent} have the label -1, which marks "
            "unlabelled images. Leave out the files that hold them."
        )
    if not pixels:
        raise AuditError(f"{paths[0]} holds no images.")
    shape = (*pixels[0].shape[:2], max(each.shape[2] for each in pixels))
    stacked = np.stack([np.broadcast_to(each, shape) for each in pixels])
    return Dataset.labelled(stacked, np.array(labels))


def _encoded_images(table: pa.Table, image: str | None, path: Path) -> list[bytes | None]:
    holders = [field.name for field in table.schema if _holds_images(field.type)]
    if not holders or (image is None and len(holders) > 1):
        raise AuditError(
            f"{path} should have one column of encoded images, and has {len(holders)}. "
            f"Its columns are {table.column_names}; `image` picks among several."
        )
    cells = table[find_column(image or holders[0], holders, path)].to_pylist()
    return [cell["bytes"] if isinstance(cell, dict) else cell for cell in cells]


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _decode(cells: list[bytes | None], path: Path, earlier: list[Array]) -> list[Array]:
    decoded: list[Array] = []
    progress = Progress(f"Decoding {path.name}", len(cells))
    for row, cell in enumerate(cells):
        try:
            picture = Image.open(BytesIO(cell or b""))
            if picture.mode[0] in "IF":
                raise AuditError(f"{path}, row {row}: the image has more than 8 bits a channel.")
            mode = "L" if picture.mode in EIGHT_BIT_GREY else "RGB"
            pixels = np.atleast_3d(np.asarray(picture.convert(mode)))
        except (OSError, Image.DecompressionBombError) as error:
            raise AuditError(f"{path}, row {row}: the cell holds no readable image.") from error
        first = (earlier or decoded or [pixels])[0]
        if pixels.shape[:2] != first.shape[:2]:
            raise AuditError(
                f"{path}, row {row}: the image is {picture.width}×{picture.height}, and the first "
                f"is {first.shape[1]}×{first.shape[0]}. Resize them all to one size."
            )
        check_size(path.parent, (len(earlier) + len(cells)) * pixels.nbytes)
        decoded.append(pixels)
        progress.advance()
    return decoded
