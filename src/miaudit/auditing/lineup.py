"""Which references an audit needs for its attacks."""

from collections.abc import Sequence
from dataclasses import dataclass

from miaudit.arrays import Ints
from miaudit.auditing.candidates import Candidates
from miaudit.auditing.folds import DEFAULT_OFFLINE_REFERENCES, Design, offline_sets, online_sets
from miaudit.auditing.staging import SEARCHES, needs_of
from miaudit.config.audit import AuditSettings
from miaudit.errors import AuditError

FEWEST_FOR_OFFLINE = 40


@dataclass(frozen=True)
class Lineup:
    """Their training sets."""

    online: list[Ints]
    offline: list[Ints]

    @property
    def first(self) -> Ints:
        return (self.online or self.offline)[0]

    @property
    def sizes(self) -> list[int]:
        return [len(rows) for rows in self.online or self.offline]


def can_go_offline(candidates: Candidates) -> bool:
    """Whether the population is large enough for that by default."""
    return len(candidates.population) >= max(FEWEST_FOR_OFFLINE, candidates.target_size)


def line_up(
    candidates: Candidates, attacks: Sequence[str], has_population: bool, settings: AuditSettings
) -> Lineup:
    wanted = [needs for needs in map(needs_of, attacks) if needs.references]
    if settings.references == 0 or (len(attacks) == 1 and not wanted):
        return Lineup([], [])
    design = Design.of(candidates, settings.references)
    online = list(online_sets(candidates, design, settings.seed))
    if not wanted:
        return Lineup(online[:1], [])  # only to choose the headline on
    needs_online = any(needs.online for needs in wanted)
    needs_offline = any(needs.source == "rotated" for needs in wanted) or not needs_online
    if not (has_population and needs_offline):
        return Lineup(online, [])
    if len(candidates.population) < FEWEST_FOR_OFFLINE:
        raise AuditError(
            f"The population has under {FEWEST_FOR_OFFLINE} records that neither file has."
        )
    count = settings.references or DEFAULT_OFFLINE_REFERENCES
    offline = list(offline_sets(candidates, count, settings.seed))
    return Lineup(online if needs_online or set(SEARCHES) & set(attacks) else [], offline)
