"""Keys for data files and pretrained weights, which depend on their contents and not their path."""

from pathlib import Path

from miaudit.config.data import ImageFiles, UserData
from miaudit.config.recipe import Recipe, Transformer
from miaudit.data.catalog import CATALOG, PARQUET_IMAGES, reader_of
from miaudit.errors import AuditError, require_extra
from miaudit.pipeline.digests import reader_code
from miaudit.pipeline.schema import Config
from miaudit.pipeline.upgrades import released_key
from miaudit.specs import DataSpec
from miaudit.store.entries import Store
from miaudit.store.files import checksum
from miaudit.store.keys import make_key


def plan_data(config: Config, name: str) -> DataSpec:
    """Return a data set's spec. A download is keyed by its published checksum, so it can wait."""
    file = config.datasets.get(name)
    if file:
        paths, settings = _user_files(name, file), file.model_dump(exclude={"path"})
    else:
        paths, settings = CATALOG[name].files_without_checksum(name, config.data_dir), {}
    local = {path: checksum(path) for path in paths}
    contents = list(local.values()) or [each.checksum for each in CATALOG[name].downloads]
    reader = reader_of(name, file, paths)
    key = make_key("data", contents, settings, reader, reader_code(reader))
    spec = DataSpec(key=key, name=name, file=file, local_files=local)
    earlier = released_key(Store(config.store_dir), spec)
    return spec.model_copy(update={"key": earlier or key})


def recipe_contents(recipe: Recipe) -> dict[str, object]:
    """Return the recipe's identity, with checksums in place of a folder of pretrained weights."""
    if recipe.estimator and not recipe.estimator.name.startswith("sklearn"):
        require_extra(recipe.estimator.name.partition(".")[0], "boosting")
    if recipe.privacy:
        require_extra("opacus", "dp")
    identity = recipe.identity()
    if isinstance(network := recipe.network, Transformer):
        require_extra("transformers", "text")
        if files := _checksums(Path(network.pretrained)):
            identity["network"] = network.model_dump() | {"pretrained": files}
    if tuning := recipe.fine_tuning:
        require_extra("transformers" if tuning.adapter is None else "peft", "text")
        if files := _checksums(Path(tuning.base or "")):
            identity["fine_tuning"] = tuning.model_dump() | {"base": files}
    return identity


def _checksums(folder: Path) -> dict[str, str]:
    """Return those of a folder's files, and none for a name on the hub."""
    return {path.name: checksum(path) for path in folder.glob("*") if path.is_file()}


def _user_files(name: str, file: UserData) -> list[Path]:
    if isinstance(file, ImageFiles) and file.path.is_dir():
        if paths := sorted(file.path.glob(PARQUET_IMAGES)):
            return paths
        raise AuditError(f"datasets.{name}: {file.path.absolute()} has no .parquet files.")
    if not file.path.is_file():
        raise AuditError(f"datasets.{name}: there is no file {file.path.absolute()}")
    return [file.path]
