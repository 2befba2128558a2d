"""Times the training stage beside the usual PyTorch loop, on made-up data of the real shapes.

usage: python benchmarks/training.py [CASE ...] [--device cuda] [--threads N]
"""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset
from torchvision import transforms

from miaudit.config.data import SplitSettings
from miaudit.config.recipe import Augmentation, Recipe, SmallCnn, Vision
from miaudit.data.dataset import Dataset, save_dataset
from miaudit.data.stage import split
from miaudit.models.build import build_network
from miaudit.models.stage import train_models
from miaudit.specs import ModelSpec, SplitSpec
from miaudit.store.entries import Store


@dataclass(frozen=True)
class Case:
    recipe: Recipe
    models: int
    records: int
    shape: tuple[int, ...]
    classes: int

    def dataset(self, records: int) -> Dataset:
        rng = np.random.default_rng(0)
        inputs = rng.integers(2 if len(self.shape) == 1 else 256, size=(records, *self.shape))
        return Dataset.labelled(inputs.astype(np.uint8), np.arange(records) % self.classes)


def cases(device: str) -> dict[str, Case]:
    gpu = device == "cuda"
    base = {"min_accuracy": 0, "learning_rate": 0.01}
    images = base | {"augmentation": Augmentation()}
    cnn, vgg = SmallCnn(kind="cnn", channels=(16, 32, 64), hidden=256), Vision(kind="vgg16")
    photo = (32, 32, 3)
    return {
        "mlp": Case(Recipe(epochs=20, **base), 16, 835, (446,), 30),
        "cnn": Case(Recipe(network=cnn, epochs=10, **images), 1, 2_000, photo, 10),
        "vgg16": Case(Recipe(network=vgg, epochs=30, **images), 5, 10_000, photo, 10)
        if gpu
        else Case(Recipe(network=vgg, epochs=6, **images), 1, 256, photo, 10),
    }


class Photos(torch.utils.data.Dataset):
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.transform = transforms.Compose(
            [
                transforms.RandomCrop(32, 4),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
                transforms.Normalize(0.5, 0.25),
            ]
        )

    def __len__(self) -> int:
        return len(self.dataset.labels)

    def __getitem__(self, i: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.dataset.inputs[i])), self.dataset.labels[i]


def usual_loop(case: Case, device: str, threads: int) -> float:
    """A DataLoader, float32 and eager steps, one model after another."""
    torch.set_num_threads(threads)
    dataset, recipe = case.dataset(case.records), case.recipe
    tensors = TensorDataset(torch.tensor(dataset.inputs).float(), torch.tensor(dataset.labels))
    workers = 4 if device == "cuda" and recipe.augmentation else 0
    records = Photos(dataset) if recipe.augmentation else tensors
    torch.optim.SGD([torch.zeros(1)])  # the first optimizer imports the compiler
    started = time.perf_counter()
    for seed in range(case.models):
        loader = DataLoader(
            records, recipe.batch_size, True, num_workers=workers, persistent_workers=workers > 0
        )
        network = build_network(recipe, dataset.record_shape, case.classes, seed)
        network.to(device, memory_format=torch.contiguous_format)
        optimizer = torch.optim.SGD(
            network.parameters(), recipe.learning_rate, 0.9, weight_decay=recipe.weight_decay
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, recipe.epochs)
        for _ in range(recipe.epochs):
            for inputs, labels in loader:
                optimizer.zero_grad()
                loss = F.cross_entropy(network(inputs.to(device)), labels.to(device))
                loss.backward()
                optimizer.step()
            schedule.step()
        loss.item()  # waits for the device
    return time.perf_counter() - started


def our_stage(case: Case, device: str, threads: int) -> float:
    """All that a `train` job does: loading, training, measuring accuracy and storing."""
    torch.set_num_threads(threads)
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        save_dataset(store, "data", case.dataset(6 * case.records))
        settings = SplitSettings()
        split(store, SplitSpec(key="s", data="data", attacker_data=None, settings=settings, seed=0))
        specs = [
            ModelSpec(key=str(i), split="s", role="reference", index=i, seed=0, recipe=case.recipe)
            for i in range(case.models)
        ]
        started = time.perf_counter()
        train_models(store, specs, device)
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--threads", type=int, default=1, help="a job gets one")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    known = cases(given.device)
    print("| Case | Models | Usual loop, s | miaudit, s | Ratio |\n| --- | --- | --- | --- | --- |")
    for name in given.names or known:
        times: dict[object, list[float]] = {usual_loop: [], our_stage: []}
        for way in [usual_loop, our_stage] * given.repeats:
            # A new process each time, so that neither inherits the other's settings.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                times[way].append(
                    pool.submit(way, known[name], given.device, given.threads).result()
                )
        usual, ours = map(statistics.median, times.values())
        print(f"| {name} | {known[name].models} | {usual:.1f} | {ours:.1f} | {usual / ours:.1f} |")


if __name__ == "__main__":
    main()
