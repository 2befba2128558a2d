"""The self-attention classifier of Yuan and Zhang."""

from torch import Tensor, nn

from miaudit.attacks.scorers.settings import ScorerSettings


class TokenEncoder(nn.Module):
    """Takes (records, tokens, features). It has no positions: the last layers see the order."""

    def __init__(self, tokens: int, features: int, settings: ScorerSettings) -> None:
        super().__init__()
        width = settings.heads * settings.head_width
        self.norm = nn.BatchNorm1d(features)
        layers = (
            nn.TransformerEncoderLayer(
                width, settings.heads, 2 * width, settings.dropout, batch_first=True
            )
            for _ in range(settings.layers)
        )
        self.encode = nn.Sequential(nn.Linear(features, width), nn.GELU(), *layers)
        self.decide = nn.Sequential(
            nn.Flatten(), nn.Linear(tokens * width, width), nn.ReLU(), nn.Linear(width, 1)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        return self.decide(self.encode(self.norm(tokens.flatten(0, 1)).view_as(tokens)))
