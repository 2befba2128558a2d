"""The nearest point on the decision boundary, found with the model's gradients."""

import torch
from torch import Tensor

from miaudit.arrays import Floats, Ints
from miaudit.config.queries import Linearised
from miaudit.extraction.domain import Domain
from miaudit.extraction.flat import FlatModel

NEWTON_STEPS = 4  # for the scale of a clipped move
BISECTIONS = 8  # between the record and a point beyond the boundary
STRETCHES = (1.02, 1.2, 2.0, 8.0)  # factors that are tried in turn, until a move crosses
RECORDS_AT_ONCE = 64  # a few batches of this size stay in a CPU's cache


def nearest_boundary(
    model: FlatModel, records: Floats, labels: Ints, domain: Domain, settings: Linearised
) -> tuple[Floats, Floats]:
    """Return each record's distance to the nearest point of another class, and that point.

    Points stay in the box that the domain's ranges span. Where none is found, the distance is the
    box's diagonal.
    """
    device = model.feed.device
    size = RECORDS_AT_ONCE if device.type == "cpu" else 16 * RECORDS_AT_ONCE
    low, high = (torch.from_numpy(side).to(device) for side in (domain.low, domain.high))
    batches = (torch.from_numpy(each).to(device).split(size) for each in (records, labels))
    found = [_search(model, x, y, low, high, settings) for x, y in zip(*batches, strict=True)]
    distances, points = (torch.cat(part).cpu().numpy() for part in zip(*found, strict=True))
    return distances, points


@torch.no_grad()
def _search(
    model: FlatModel,
    records: Tensor,
    labels: Tensor,
    low: Tensor,
    high: Tensor,
    settings: Linearised,
) -> tuple[Tensor, Tensor]:
    """Linearise the boundary to each rival class repeatedly, and keep the nearest crossing."""
    others = model(records).scatter(1, labels[:, None], -torch.inf)
    rivals = others.topk(min(settings.rivals, others.shape[1] - 1)).indices
    start, own = (each.repeat_interleave(rivals.shape[1], 0) for each in (records, labels))
    pair = torch.stack([own, rivals.flatten()], 1)
    down, up = low - start, high - start
    move = torch.zeros_like(start)
    for step in range(settings.steps):
        with torch.enable_grad():
            point = (start + move).requires_grad_()
            ours, theirs = model(point).gather(1, pair).unbind(1)
            (slope,) = torch.autograd.grad((theirs - ours).sum(), point)
        needed = ours - theirs + torch.linalg.vecdot(slope, move)
        # Going only part of the way damps the swing between a ReLU network's linear pieces.
        move = move.lerp(_shortest_move(slope, needed, down, up), 0.7 if step else 1.0)
    move, crossed = _just_across(model, start, own, move, down, up)
    lengths = move.norm(dim=1).where(crossed, (high - low).norm()).view_as(rivals)
    distances, best = lengths.min(1)
    return distances, records + move.view(*rivals.shape, -1)[torch.arange(len(best)), best]


def _shortest_move(slope: Tensor, needed: Tensor, down: Tensor, up: Tensor) -> Tensor:
    """Return the least δ in the box with slope·δ = needed: a multiple of the slope, clipped."""
    move = torch.zeros_like(slope)
    scale = torch.zeros_like(needed)
    squares = slope.square()
    reach = torch.maximum(down / slope, up / slope).nan_to_num_(0)  # the scale at which each clips
    for _ in range(NEWTON_STEPS):
        rate = torch.linalg.vecdot(squares, (reach - scale[:, None]).sign_().clamp_(min=0))
        shortfall = needed - torch.linalg.vecdot(slope, move)
        scale = (scale + shortfall / (rate + 1e-20)).clamp(0, 1e12)
        move = (scale[:, None] * slope).clamp_(down, up)
    return move


def _just_across(
    model: FlatModel, start: Tensor, labels: Tensor, move: Tensor, down: Tensor, up: Tensor
) -> tuple[Tensor, Tensor]:
    """Scale each move until it barely changes the label. Return the moves, and which do."""

    def stretched(factor: Tensor) -> Tensor:
        return (factor[:, None] * move).clamp_(down, up)

    def crosses(factor: Tensor) -> Tensor:
        return model(stretched(factor).add_(start)).argmax(1) != labels

    far = torch.ones_like(move[:, 0])
    crossed = torch.zeros_like(far, dtype=torch.bool)
    for stretch in STRETCHES:
        far = far.where(crossed, stretch)
        crossed = crosses(far)
        if crossed.all():
            break
    near = torch.zeros_like(far)
    for _ in range(BISECTIONS):
        middle = (near + far) / 2
        across = crosses(middle)
        near, far = near.where(across, middle), middle.where(across, far)
    return stretched(far), crossed
