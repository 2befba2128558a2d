"""From a study and a seed to the models, score tables and attacks that it needs."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain

from miaudit.attacks.base import BaseAttack, Needs, UnrehearsedAttack
from miaudit.config.queries import Crafted, Influence, Logits, Query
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
    SurrogateSpec,
    Tables,
    TrialSpec,
)
from miaudit.store.keys import make_key

ALL_POOLS: tuple[Pool, ...] = ("candidates", "shadow", "reference")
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
        self._data = (data, other) if other else (data,)
        self._split = graph.add(spec, self._data, self._label).key
        self._attackers_seed = derive_seed("attack", seed)
        self._target = self._model("decoy" if study.control else "target")

    def results(self, name: str, fprs: tuple[float, ...]) -> Iterator[Result]:
        for attack in self._study.attack(name).runs():
            needs = attack.needs(self._study.allowance)
            spec = self._attack(name, attack, needs)
            columns = self._columns(name, needs) | attack.columns()
            yield Result(evaluation=self._evaluation(spec, needs, fprs), columns=columns)

    def _attack(self, name: str, attack: BaseAttack, needs: Needs) -> AttackSpec:
        target = self._trial(self._target, "candidates", needs)
        if isinstance(attack, UnrehearsedAttack):
            rehearsal = None
        elif needs.online and not (needs.source == "online" and needs.learns):
            # It shares the target's references, so it costs one model.
            rehearsal = self._trial(self._model("stand_in"), "candidates", needs)
        else:
            rehearsal = self._trial(self._model("shadow"), "shadow", needs)
        settings = attack.model_dump(mode="json", exclude={"references"})
        key = make_key(name, settings, target, rehearsal, digests.attack_code(type(attack)))
        data = self._data if needs.every_record else ()
        spec = AttackSpec(
            key=key,
            name=name,
            settings=settings,
            seed=self._attackers_seed,
            target=target,
            rehearsal=rehearsal,
            data=data,
        )
        return self._graph.add(spec, [*data, *_tables(target), *_tables(rehearsal)], self._label)

    def _evaluation(self, attack: AttackSpec, needs: Needs, fprs: tuple[float, ...]) -> str:
        everything = [*_tables(attack.target), *_tables(attack.rehearsal)]
        charged = everything if needs.learns else list(_tables(attack.target))
        models = self._models_behind(charged)
        plain = next((query for query in needs.of_model if isinstance(query, Logits)), Logits())
        logits = self._table(self._target, "candidates", plain)
        surrogate = self._surrogate(self._target, needs) if needs.extraction else None
        copied = surrogate and self._table(surrogate, "candidates", plain)
        spec = EvaluationSpec(
            key=make_key("evaluation", attack.key, logits, copied, fprs, digests.evaluation_code()),
            attack=attack.key,
            split=self._split,
            target=self._target,
            target_logits=logits,
            surrogate=surrogate,
            surrogate_logits=copied,
            fprs=fprs,
            models=tuple(sorted(models)),
            threshold_models=tuple(sorted(self._models_behind(everything) - models)),
            tables=tuple(sorted(set(charged))),
        )
        read = [attack.key, *self._data, self._split, self._target, logits, copied]
        return self._graph.add(spec, [*read, *spec.models, *spec.tables], self._label).key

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
            "online": needs.online,
            "assumes": needs.assumes,
            **({"query_budget": needs.budget} if needs.budget else {}),
            "references": needs.references,
            "reference_source": needs.source if needs.references else "no_references",
            "reference_sampling": study.reference_sampling,
            "views": max(map(_views, needs.of_model)),
            "attacker_dataset": study.attacker_dataset or study.dataset,
            "attacker_model": network_name(study.own_recipe.network),
            "defense": study.recipe.defenses(),
            "control": study.control,
            "paper_setting": study.paper,
        }

    def _trial(self, model: str, pool: Pool, needs: Needs) -> TrialSpec:
        references = tuple(self._reference(model, pool, needs, i) for i in range(needs.references))
        if needs.source == "rotated" and model == self._target:
            references += (self._model("shadow"),)
        if needs.extraction:
            model = self._surrogate(model, needs)

        def tables(key: str, pools: tuple[Pool, ...], queries: tuple[Query, ...]) -> Tables:
            return {q.kind: tuple(table(key, each, q) for each in pools) for q in queries}

        def table(key: str, on: Pool, query: Query) -> str:
            limit = needs.random_inputs if on == "random" else needs.candidates
            helpers = references if isinstance(query, Crafted | Influence) else ()
            return self._table(key, on, query, limit, helpers)

        def asked_about(*pools: Pool) -> TrialSpec:
            return TrialSpec(
                model=tables(model, pools, needs.of_model),
                references=tuple(tables(key, pools, needs.of_references) for key in references),
            )

        pools = ALL_POOLS if needs.every_record and not needs.online else (pool,)
        population = None
        if needs.population or needs.random_inputs:
            population = asked_about(OTHER_POOL[pool] if needs.population else "random")
        more = {"population": population, "scored": pools.index(pool)}
        return asked_about(*pools).model_copy(update=more)

    def _reference(self, model: str, pool: Pool, needs: Needs, index: int) -> str:
        match needs.source:
            case "distilled":
                return self._model("student", index, model)
            case "traced":
                return self._model("tracer", index, model, pool)
            case "online":
                return self._model("online" if pool == "candidates" else "shadow_online", index)
            case "all_candidates":
                return self._model("all_candidates", index)
        fresh = self._study.reference_sampling == "fresh"
        return self._model("reference" if fresh else "fixed_reference", index)

    def _surrogate(self, teacher: str, needs: Needs) -> str:
        assert needs.extraction is not None
        assert needs.budget is not None
        recipe = self._study.own_recipe.undefended()
        code = digests.training_code(recipe, "surrogate")
        log = make_key("log", teacher, self._recipe_key(recipe), needs.extraction, code)
        spec = SurrogateSpec(
            key=make_key("surrogate", log, needs.budget),
            split=self._split,
            role="surrogate",
            index=0,
            seed=self._attackers_seed,
            recipe=recipe,
            teacher=teacher,
            extraction=needs.extraction,
            log=log,
            budget=needs.budget,
        )
        return self._graph.add(spec, [self._split, teacher], self._label).key

    def _plan_model(
        self, role: Role, index: int = 0, teacher: str | None = None, watch: Pool | None = None
    ) -> str:
        recipe = self._study.recipe if role in ("target", "decoy") else self._study.own_recipe
        recipe = recipe.undefended() if teacher else recipe
        code = digests.training_code(recipe, role)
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
        self,
        model: str,
        pool: Pool,
        query: Query,
        limit: int | None = None,
        helpers: tuple[str, ...] = (),
    ) -> str:
        """`helpers` are further models that the query is worked out with."""
        augmentation = self._study.own_recipe.augmentation if _views(query) > 1 else None
        code = digests.scoring_code(query)
        spec = ScoreSpec(
            key=make_key("scores", model, pool, query, augmentation, limit, helpers, code),
            split=self._split,
            model=model,
            pool=pool,
            query=query,
            augmentation=augmentation,
            view_seed=derive_seed("views", self._seed),
            crafted_on=helpers if isinstance(query, Crafted) else (),
            prior=helpers[0] if isinstance(query, Influence) else None,
            limit=limit,
        )
        return self._graph.add(spec, [self._split, model, *helpers], self._label).key


def _views(query: Query) -> int:
    return query.crafting.queries if isinstance(query, Crafted) else getattr(query, "views", 1)


def _tables(trial: TrialSpec | None) -> Iterator[str]:
    if trial:
        for tables in (trial.model, *trial.references):
            yield from chain.from_iterable(tables.values())
        yield from _tables(trial.population)
