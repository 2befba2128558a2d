"""From a design and its attacks to the models, score tables and evaluations that they need."""

from dataclasses import replace
from functools import cache

from miaudit.attacks.base import BaseAttack, Needs, ShadowFreeAttack
from miaudit.config.queries import Contents, Crafted, Influence, Logits, Query
from miaudit.config.tasks import task_class
from miaudit.errors import InapplicableError
from miaudit.pipeline import digests
from miaudit.pipeline.design import Columns, Design, Setup, Setups
from miaudit.seeds import derive_seed
from miaudit.specs import (
    AttackSpec,
    EvaluationSpec,
    JudgedAttack,
    ModelSpec,
    PeopleSpec,
    Pool,
    Result,
    ScoreSpec,
    SurrogateSpec,
    Tables,
    TrialSpec,
    VerdictSpec,
)
from miaudit.store.keys import make_key

CONTROL_REFERENCES = 16  # more would add time to the controls, and no power


class Planner:
    def __init__(self, design: Design, fprs: tuple[float, ...]) -> None:
        self._design, self._graph, self._fprs = design, design.graph, fprs
        self._allowance = replace(design.allowance, base=bool(design.base))
        self._table = cache(self._plan_table)
        self._attackers_seed = derive_seed("attack", design.seed)
        self._judged: dict[str, JudgedAttack] = {}
        self._target_logits = ""
        self._fold_logits: tuple[str, ...] = ()
        self._references: dict[bool, dict[str, str]] = {True: {}, False: {}}
        """By whether they are online: each reference's table of logits on the candidates."""

    def results(self, name: str, attack: BaseAttack) -> list[Result]:
        """Plan an attack, and return a result for each of its query budgets."""
        try:
            return [self._result(name, each) for each in attack.runs()]
        except InapplicableError as error:
            raise InapplicableError(f"{name} {error}") from None

    def verdict(self, chosen_attacks: bool = False, fail_above: float | None = None) -> str:
        """Plan a verdict over the attacks so far, each at its largest budget. It adds no model."""
        design, online = self._design, bool(self._references[True])
        reads_file = any(each.reads_file for each in self._judged.values())
        release = design.release or ("file" if reads_file else "answers")
        contents = None
        is_searchable = design.modality != "text" or task_class(design.task).has_tokens
        if release == "file" and design.has_file and is_searchable:
            contents = self._table(design.target, "candidates", Contents())
        spec = VerdictSpec(
            key="",
            split=design.split,
            attacks=self._judged,
            target=self._target_logits,
            folds=self._fold_logits,
            references=tuple(self._references[online].values())[:CONTROL_REFERENCES],
            base=design.base and self.logits(design.base),
            online=online,
            substitute=design.substitute,
            release=release,
            contents=contents,
            labels_only=design.labels_only,
            chosen_attacks=chosen_attacks,
            fail_above=fail_above,
        )
        key = make_key("verdict", spec, design.code(digests.verdict_code))
        sources = [key for each in self._judged.values() for key in (each.key, each.evaluation)]
        sources += [
            design.split,
            spec.target,
            *spec.references,
            *filter(None, [contents, spec.base]),
        ]
        return self._graph.add(spec.model_copy(update={"key": key}), sources, design.label).key

    def logits(self, model: str) -> str:
        """The key of a model's logits on the candidates, as the attacks would ask for them."""
        return self._table(model, "candidates", Logits(views=self._design.allowance.views))

    def _result(self, name: str, attack: BaseAttack) -> Result:
        design = self._design
        self._check_access(needs := attack.needs(self._allowance))
        setups = design.setups(needs)
        # A substitute's file says nothing about the target's.
        is_unlike = design.substitute and needs.access == "weights" and not needs.references
        if isinstance(attack, ShadowFreeAttack) or (is_unlike and not needs.learns):
            setups = replace(setups, shadow=None, held_out=())
        elif setups.shadow is None and needs.learns:
            if not (simpler := attack.without_shadow()):
                raise InapplicableError("needs a further reference to learn on.")
            attack, needs = simpler, simpler.needs(self._allowance)
        spec = self._attack(name, attack, needs, setups)
        evaluation = self._evaluation(spec, needs)
        self._judged[name] = JudgedAttack(
            key=spec.key,
            evaluation=evaluation,
            held_out=tuple(each.pool for each in setups.held_out),
            online=setups.online,
            shows_expected_leak=needs.calibrated and not (needs.learns and attack.trains_a_network),
            reads_file=needs.access == "weights",
            combines=needs.combines,
        )
        if needs.calibrated:
            for model, tables in zip(setups.target.references, spec.target.references, strict=True):
                if "logits" in tables:
                    self._references[setups.online][model] = tables["logits"][spec.target.scored]
        columns = self._columns(name, needs, setups) | attack.columns()
        return Result(evaluation=evaluation, columns=columns)

    def _check_access(self, needs: Needs) -> None:
        design = self._design
        if needs.needs_classes and not task_class(design.task).has_classes:
            raise InapplicableError(f"needs a classifier, and the task is {design.task}.")
        if needs.reads_tokens and not task_class(design.task).has_tokens:
            raise InapplicableError(f"needs a language model, and the task is {design.task}.")
        if needs.base and not design.base:
            raise InapplicableError("needs the base model, from before the fine-tuning.")
        if design.modality not in needs.data:
            raise InapplicableError(f"needs {' or '.join(needs.data)}.")
        if needs.access == "weights" and design.release not in (None, "file"):
            raise InapplicableError(f"reads the model's file, and the release is {design.release}.")
        if needs.access == "weights" and not design.has_file:
            raise InapplicableError("needs the model's file.")
        if "gradient_norm" in needs.queries and "target" not in design.gradients:
            raise InapplicableError("needs the gradients of a torch network.")
        if needs.queries & {"gradient_norm", "crafted"} and "references" not in design.gradients:
            raise InapplicableError("needs references that are torch networks.")
        if needs.combines and not self._judged:
            raise InapplicableError("comes after the attacks that it combines.")

    def _attack(self, name: str, attack: BaseAttack, needs: Needs, setups: Setups) -> AttackSpec:
        design, trial = self._design, cache(lambda setup: self._trial(setup, needs))
        people = PeopleSpec(split=design.split, held_out=tuple(s.pool for s in setups.held_out))
        spec = AttackSpec(
            key="",
            name=name,
            settings=attack.model_dump(mode="json", exclude={"references"}),
            seed=self._attackers_seed,
            target=trial(setups.target),
            shadow=trial(setups.shadow) if setups.shadow else None,
            held_out=tuple(map(trial, setups.held_out)),
            folds=tuple(map(trial, setups.folds)),
            data=design.data if needs.every_record else (),
            parts=dict(self._judged) if needs.combines else {},
            people=people if design.by_person else None,
        )
        key = make_key(spec, design.code(digests.attack_code, type(attack)))
        tables = dict.fromkeys(key for each in spec.trials() for key in each.tables())
        spec = spec.model_copy(update={"key": key})
        parts = (part.key for part in spec.parts.values())
        split = design.split if design.by_person else None
        return self._graph.add(spec, [*spec.data, *tables, *parts, split], design.label)

    def _evaluation(self, attack: AttackSpec, needs: Needs) -> str:
        design = self._design
        learnt = attack.shadow.tables() if attack.shadow else []
        charged = [*attack.target.tables(), *learnt * needs.learns]
        charged += [key for fold in attack.folds for key in fold.tables()]
        for part in attack.parts.values():
            evaluation = self._graph.specs[part.evaluation]
            assert isinstance(evaluation, EvaluationSpec)
            charged += evaluation.tables
        models = self._models_behind(charged)
        plain = next((query for query in needs.of_model if isinstance(query, Logits)), Logits())
        self._target_logits = logits = self._table(design.target, "candidates", plain)
        folds = tuple(self._table(key, "candidates", plain) for key in design.fold_models())
        self._fold_logits = folds
        surrogate = self._surrogate(design.target, needs) if needs.extraction else None
        copied = surrogate and self._table(surrogate, "candidates", plain)
        code = design.code(digests.evaluation_code)
        spec = EvaluationSpec(
            key=make_key("evaluation", attack.key, logits, copied, self._fprs, code),
            attack=attack.key,
            split=design.split,
            target=design.target,
            target_logits=logits,
            folds=folds,
            surrogate=surrogate,
            surrogate_logits=copied,
            fprs=self._fprs,
            models=tuple(sorted(models)),
            threshold_models=tuple(sorted(self._models_behind(learnt) - models)),
            tables=tuple(sorted(set(charged))),
        )
        read = [attack.key, *design.data, design.split, design.target, logits, copied, *folds]
        return self._graph.add(spec, [*read, *spec.models, *spec.tables], design.label).key

    def _models_behind(self, tables: list[str]) -> set[str]:
        """The attacker's models that the tables depend on."""
        behind = self._graph.ancestry(tables) - {self._design.target, self._design.base}
        return {key for key in behind if isinstance(self._graph.specs[key], ModelSpec)}

    def _columns(self, name: str, needs: Needs, setups: Setups) -> Columns:
        """An attack that can use either kind of reference is described as it ran."""
        if needs.calibrated and setups.online:
            needs = replace(needs, source="online")
        if self._design.labels_only and needs.access == "confidences":
            needs = replace(needs, access="labels")
        return {
            "seed": self._design.seed,
            "attack": name,
            "access": needs.access,
            "online": needs.online,
            "assumes": needs.assumes,
            **({"query_budget": needs.budget} if needs.budget else {}),
            "references": needs.references,
            "reference_source": needs.source if needs.references else "no_references",
            "views": max(map(_views, needs.of_model)),
        } | self._design.columns()

    def _trial(self, setup: Setup, needs: Needs) -> TrialSpec:
        references = setup.references or self._derived_references(setup, needs)
        model = self._surrogate(setup.model, needs) if needs.extraction else setup.model
        base = self._design.base if needs.base else None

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
                base=tables(base, pools, needs.of_model) if base else None,
            )

        pools, population = setup.context or (setup.pool,), None
        if needs.population or needs.random_inputs:
            population = asked_about(
                (setup.population or setup.pool) if needs.population else "random"
            )
        more = {"population": population, "scored": pools.index(setup.pool)}
        return asked_about(*pools).model_copy(update=more)

    def _derived_references(self, setup: Setup, needs: Needs) -> tuple[str, ...]:
        """The references that no design lists: students, and the model of all candidates."""
        model, indices = self._design.model, range(needs.references)
        match needs.source:
            case "distilled":
                return tuple(model("student", i, setup.model) for i in indices)
            case "traced":
                return tuple(model("tracer", i, setup.model, setup.pool) for i in indices)
            case "all_candidates":
                return tuple(model("all_candidates", i) for i in indices)
        return ()

    def _surrogate(self, teacher: str, needs: Needs) -> str:
        assert needs.extraction is not None
        assert needs.budget is not None
        design, recipe = self._design, self._design.recipe.undefended()
        code = design.code(digests.training_code, recipe, "surrogate")
        log = make_key("log", teacher, design.recipe_key(recipe), needs.extraction, code)
        spec = SurrogateSpec(
            key=make_key("surrogate", log, needs.budget),
            split=design.split,
            role="surrogate",
            index=0,
            seed=self._attackers_seed,
            recipe=recipe,
            teacher=teacher,
            extraction=needs.extraction,
            log=log,
            budget=needs.budget,
        )
        return self._graph.add(spec, [design.split, teacher], design.label).key

    def _plan_table(
        self,
        model: str,
        pool: Pool,
        query: Query,
        limit: int | None = None,
        helpers: tuple[str, ...] = (),
    ) -> str:
        """`helpers` are further models that the query is worked out with."""
        design = self._design
        augmentation = design.recipe.augmentation if _views(query) > 1 else None
        code = design.code(digests.scoring_code, query)
        spec = ScoreSpec(
            key=make_key("scores", model, pool, query, augmentation, limit, helpers, code),
            split=design.split,
            model=model,
            pool=pool,
            query=query,
            augmentation=augmentation,
            view_seed=derive_seed("views", design.seed),
            crafted_on=helpers if isinstance(query, Crafted) else (),
            prior=helpers[0] if isinstance(query, Influence) else None,
            limit=limit,
        )
        return design.add_table(spec, *helpers)


def _views(query: Query) -> int:
    return query.crafting.queries if isinstance(query, Crafted) else getattr(query, "views", 1)
