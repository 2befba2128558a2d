"""From a study and a seed to the models, score tables and attacks that it needs."""

from collections.abc import Callable, Iterator
from functools import cache

from miaudit.attacks.base import Needs
from miaudit.config.queries import Crafted, Logits, Query
from miaudit.config.recipe import Recipe, network_name
from miaudit.pipeline import digests
from miaudit.pipeline.graph import Graph
from miaudit.pipeline.schema import Study
from miaudit.seeds import derive_seed
from miaudit.specs import (
    AttackSpec,
    EvaluationSpec,
    ModelSpec,
    Pool,
    Result,
    Role,
    ScoreSpec,
    SplitSpec,
    Tables,
    TrialSpec,
)
from miaudit.store.keys import make_key

OTHER_POOL: dict[Pool, Pool] = {"candidates": "shadow", "shadow": "candidates"}


class StudyPlanner:
    """`data_key` and `recipe_key` name those parts by their contents."""

    def __init__(
        self,
        graph: Graph,
        study: Study,
        seed: int,
        data_key: Callable[[str], str],
        recipe_key: Callable[[Recipe], str],
    ) -> None:
        self._graph, self._study, self._seed, self._recipe_key = graph, study, seed, recipe_key
        self._label = f"{study.dataset}-seed{seed}"
        self._model = cache(self._plan_model)
        self._table = cache(self._plan_table)
        data = data_key(study.dataset)
        other = data_key(study.attacker_dataset) if study.attacker_dataset else None
        other = None if other == data else other
        key = make_key("split", data, other, study.split, seed, digests.split_code())
        spec = SplitSpec(key=key, data=data, attacker_data=other, settings=study.split, seed=seed)
        self._split = graph.add(spec, [data, other], self._label).key
        self._target = self._model("decoy" if study.control else "target")

    def result(self, name: str, fprs: tuple[float, ...]) -> Result:
        attack, needs = self._study.attack(name), self._study.needs(name)
        target = self._trial(self._target, "candidates", needs)
        if needs.source == "online" and not needs.learns:
            # Sharing the target's references, it is a threshold for the price of one model.
            rehearsal = self._trial(self._model("stand_in"), "candidates", needs)
        else:
            rehearsal = self._trial(self._model("shadow"), "shadow", needs)
        settings = attack.model_dump(mode="json", exclude={"references"})
        seed = derive_seed("attack", self._seed)
        key = make_key(name, settings, seed, target, rehearsal, digests.attack_code(type(attack)))
        spec = AttackSpec(
            key=key, name=name, settings=settings, seed=seed, target=target, rehearsal=rehearsal
        )
        self._graph.add(spec, [*_tables(target), *_tables(rehearsal)], self._label)
        columns = self._columns(name, needs) | attack.columns()
        return Result(evaluation=self._evaluation(spec, needs, fprs), columns=columns)

    def _evaluation(self, attack: AttackSpec, needs: Needs, fprs: tuple[float, ...]) -> str:
        everything = [*_tables(attack.target), *_tables(attack.rehearsal)]
        charged = everything if needs.learns else list(_tables(attack.target))
        models = self._models_behind(charged)
        plain = next((query for query in needs.of_model if isinstance(query, Logits)), Logits())
        logits = self._table(self._target, "candidates", plain)
        spec = EvaluationSpec(
            key=make_key("evaluation", attack.key, logits, fprs, digests.evaluation_code()),
            attack=attack.key,
            split=self._split,
            target=self._target,
            target_logits=logits,
            fprs=fprs,
            models=tuple(sorted(models)),
            threshold_models=tuple(sorted(self._models_behind(everything) - models)),
            tables=tuple(sorted(set(charged))),
        )
        read = [attack.key, self._split, self._target, logits, *spec.models, *spec.tables]
        return self._graph.add(spec, read, self._label).key

    def _models_behind(self, tables: list[str]) -> set[str]:
        """The attacker's."""
        behind = self._graph.ancestry(tables) - {self._target}
        return {key for key in behind if isinstance(self._graph.specs[key], ModelSpec)}

    def _columns(self, name: str, needs: Needs) -> dict[str, str | int | float | bool]:
        study = self._study
        return {
            "dataset": study.dataset,
            "model": network_name(study.recipe.network),
            "seed": self._seed,
            "attack": name,
            "access": needs.access,
            "online": needs.source == "online",
            "references": needs.references,
            "reference_source": needs.source if needs.references else "no_references",
            "reference_sampling": study.reference_sampling,
            "views": max(map(_views, needs.of_model)),
            "attacker_dataset": study.attacker_dataset or study.dataset,
            "attacker_model": network_name(study.own_recipe.network),
            "control": study.control,
            "paper_setting": study.paper,
        }

    def _trial(self, model: str, pool: Pool, needs: Needs) -> TrialSpec:
        references = tuple(self._reference(model, pool, needs, i) for i in range(needs.references))

        def tables(key: str, on: Pool, queries: tuple[Query, ...]) -> Tables:
            return {
                query.kind: self._table(
                    key, on, query, references if isinstance(query, Crafted) else ()
                )
                for query in queries
            }

        def asked_about(on: Pool, population: TrialSpec | None = None) -> TrialSpec:
            return TrialSpec(
                model=tables(model, on, needs.of_model),
                references=tuple(tables(key, on, needs.of_references) for key in references),
                population=population,
            )

        return asked_about(pool, asked_about(OTHER_POOL[pool]) if needs.population else None)

    def _reference(self, model: str, pool: Pool, needs: Needs, index: int) -> str:
        match needs.source:
            case "distilled":
                return self._model("student", index, model)
            case "traced":
                return self._model("tracer", index, model, pool)
            case "online":
                return self._model("online" if pool == "candidates" else "shadow_online", index)
        fresh = self._study.reference_sampling == "fresh"
        return self._model("reference" if fresh else "fixed_reference", index)

    def _plan_model(
        self, role: Role, index: int = 0, teacher: str | None = None, watch: Pool | None = None
    ) -> str:
        recipe = self._study.recipe if role in ("target", "decoy") else self._study.own_recipe
        if teacher:  # a student answers to no privacy budget, and sees no label to choose by
            recipe = recipe.model_copy(update={"privacy": None, "keep": "last"})
        code = digests.training_code(recipe, distilled=teacher is not None)
        key = make_key(self._split, role, index, self._recipe_key(recipe), teacher, watch, code)
        spec = ModelSpec(
            key=key,
            split=self._split,
            role=role,
            index=index,
            seed=self._seed,
            recipe=recipe,
            teacher=teacher,
            watch=watch,
        )
        return self._graph.add(spec, [self._split, teacher], self._label).key

    def _plan_table(
        self, model: str, pool: Pool, query: Query, crafted_on: tuple[str, ...] = ()
    ) -> str:
        augmentation = self._study.own_recipe.augmentation if _views(query) > 1 else None
        code = digests.scoring_code(query)
        spec = ScoreSpec(
            key=make_key("scores", model, pool, query, augmentation, crafted_on, code),
            split=self._split,
            model=model,
            pool=pool,
            query=query,
            augmentation=augmentation,
            view_seed=derive_seed("views", self._seed),
            crafted_on=crafted_on,
        )
        return self._graph.add(spec, [self._split, model, *crafted_on], self._label).key


def _views(query: Query) -> int:
    return query.crafting.queries if isinstance(query, Crafted) else getattr(query, "views", 1)


def _tables(trial: TrialSpec) -> Iterator[str]:
    for tables in (trial.model, *trial.references):
        yield from tables.values()
    if trial.population:
        yield from _tables(trial.population)
