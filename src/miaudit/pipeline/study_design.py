"""RAPID's design: three pools of one data set, for the target, the shadow and the references."""

from collections.abc import Callable
from functools import cache

from miaudit.attacks.base import Needs
from miaudit.config.recipe import Recipe
from miaudit.pipeline import digests
from miaudit.pipeline.design import Columns, Design, Setup, Setups
from miaudit.pipeline.graph import Graph
from miaudit.pipeline.schema import Config
from miaudit.specs import Pool, Role, SplitSpec
from miaudit.store.keys import make_key

ALL_POOLS = ("candidates", "shadow", "reference")
OTHER_POOL = {"candidates": "shadow", "shadow": "candidates"}


class StudyDesign(Design):
    """`data_key` and `recipe_key` name those parts by their contents."""

    def __init__(
        self,
        graph: Graph,
        config: Config,
        name: str,
        seed: int,
        data_key: Callable[[str], str],
        recipe_key: Callable[[Recipe], str],
    ) -> None:
        self._name, self._study = name, (study := config.studies[name])
        self.graph, self.seed, self.label = graph, seed, f"{study.dataset}-seed{seed}"
        self.recipe, self.allowance = study.own_recipe, study.allowance
        self.task, self.modality = config.task(study.dataset), config.modality(study.dataset)
        self.by_person = bool(getattr(config.datasets.get(study.dataset), "person", None))
        recipes = {"target": study.recipe, "references": study.own_recipe}
        self.gradients = frozenset(whose for whose, own in recipes.items() if own.is_network)
        self.recipe_key, self.model = recipe_key, cache(self.model)  # type: ignore[method-assign, assignment]
        data = data_key(study.dataset)
        other = data_key(study.attacker_dataset) if study.attacker_dataset else None
        other = None if other == data else other
        self.data = (data, other) if other else (data,)
        self.substitute = bool(other) or study.own_recipe.identity() != study.recipe.identity()
        self.substitute |= study.split.attacker_size not in (None, study.split.size)
        key = make_key("split", data, other, study.split, seed, digests.split_code())
        spec = SplitSpec(key=key, data=data, attacker_data=other, settings=study.split, seed=seed)
        self.split = graph.add(spec, self.data, self.label).key
        self.target = self.model("decoy" if study.control else "target", recipe=study.recipe)
        if tuning := study.recipe.fine_tuning:
            self.base = self.model("base", recipe=Recipe(fine_tuning=tuning.untuned()))

    def setups(self, needs: Needs) -> Setups:
        if needs.online and not (needs.source == "online" and needs.learns):
            # This shadow shares the target's references, so it costs one model.
            shadow = self._setup(self.model("stand_in"), "candidates", needs)
        else:
            shadow = self._setup(self.model("shadow"), "shadow", needs)
        target = self._setup(self.target, "candidates", needs)
        return Setups(target, shadow, (shadow,), needs.online)

    def columns(self) -> Columns:
        study = self._study
        return {
            "study": self._name,
            "dataset": study.dataset,
            "model": study.recipe.name,
            "reference_sampling": study.reference_sampling,
            "attacker_dataset": study.attacker_dataset or study.dataset,
            "attacker_model": study.own_recipe.name,
            "defense": study.recipe.defenses(),
            "control": study.control,
            "paper_setting": study.paper,
        }

    def _setup(self, model: str, pool: Pool, needs: Needs) -> Setup:
        role: Role = "reference" if self._study.reference_sampling == "fresh" else "fixed_reference"
        if needs.online:
            role = "online" if pool == "candidates" else "shadow_online"
        references = [self.model(role, i) for i in range(needs.references * needs.calibrated)]
        if needs.source == "rotated" and model == self.target:
            references.append(self.model("shadow"))
        context = ALL_POOLS if needs.every_record and not needs.online else ()
        return Setup(model, pool, tuple(references), context, OTHER_POOL[pool])
