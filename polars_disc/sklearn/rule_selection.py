"""Which rules to add: those that explain a linear model's residuals, round after round."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, logit

from polars_disc._search.subgroups.beam_search import BeamSearch
from polars_disc._search.subgroups.binned_matrix import (
    BinnedMatrix,
    Conjunction,
    bin_numeric_column,
)
from polars_disc._search.subgroups.refinement import CandidateRule
from polars_disc._search.subgroups.targets import SubgroupTarget
from polars_disc._utils.arrays import MIN_DENOMINATOR, AnyArray, BoolArray, FloatArray
from polars_disc.sklearn.growing import GrowingModel
from polars_disc.sklearn.rules import Clause, Grid, RuleColumns, RuleValues
lazy from polars_disc.sklearn.growing import Scores
lazy from polars_disc.sklearn.rules import Rule

MOST_RULES = 200
MOST_SEARCHED = 16
"""Of more columns, rules are sought among those that matter most to the model."""
ROUNDS = 4
_DEPTH = 3
_BEAM = 10
_PROPOSALS = 100
"""The rules that are tested in a round. The best few are tested as sharp ones too."""
_SHARP_PROPOSALS = 20
_LEAST_SUPPORT = 0.005
_EARNED = 8


class Design(NamedTuple):
    """The columns that the linear model has before any rule."""

    columns: AnyArray
    """In single precision, with a row for each."""
    sources: Sequence[tuple[int, ...]]
    """The originals that each is made from."""
    proven: set[int]
    """The originals whose ramps or products passed their tests."""
    shares: FloatArray | None
    """Of each of many classes in each row, by a model of all classes together."""

    def for_class(self, label: int) -> AnyArray:
        """With that model's log-odds, or a class between two others would seem to need rules."""
        if self.shares is None:
            return self.columns
        log_odds = logit(self.shares[:, label].clip(1e-6, 1 - 1e-6))
        return np.vstack((self.columns, log_odds), dtype=np.float32)


def choose_rules(
    values: AnyArray,
    sources: list[int],
    design: Design,
    outcomes: FloatArray,
    weights: FloatArray,
    alpha: float,
) -> RuleColumns:
    """Rules on the originals at `sources`. Each of many classes is modelled against the rest."""
    is_class = outcomes.shape[1] > 1
    sought = outcomes.T[1:] if outcomes.shape[1] == 2 else outcomes.T
    rules: dict[Rule, float] = {}
    coded = None
    for label, outcome in enumerate(sought):
        model = GrowingModel(design.for_class(label), outcome.copy(), weights, is_class=is_class)
        coded = coded or _Coded(values, sources, weights, model)
        searched = _most_important(coded, sources, design, model)
        chooser = Chooser(alpha / len(sought), MOST_RULES // len(sought), design.proven)
        _grow(model, coded, searched, chooser)
        rules |= chooser.heights
    assert coded is not None
    grids = {clause.source: coded.grids[clause.source] for rule in rules for clause in rule}
    return RuleColumns(rules, grids)


class _Coded:
    """Originals as codes, cut at their quantiles and at the best split of a model's residuals."""

    def __init__(
        self, values: AnyArray, sources: list[int], weights: FloatArray, model: GrowingModel
    ) -> None:
        self.codes: dict[int, AnyArray] = {}
        self.grids: dict[int, Grid] = {}
        goals = [SubgroupTarget(slice(None), model.residuals)]
        for source in sources:
            self.codes[source], below, above = bin_numeric_column(values[:, source], weights, goals)
            reach = np.bincount(self.codes[source], weights, len(below) + 2)[:-1].cumsum()
            self.grids[source] = Grid(
                below.astype(float),
                above.astype(float),
                reach[:-1] / max(reach[-1], MIN_DENOMINATOR),
            )

    def table(self, sources: list[int]) -> BinnedMatrix:
        sizes = [len(self.grids[source].cuts) + 1 for source in sources]
        return BinnedMatrix(
            np.array([self.codes[at] for at in sources]), sizes, [True] * len(sizes)
        )


def _search(table: BinnedMatrix, model: GrowingModel, depth: int, most: int) -> list[CandidateRule]:
    """With the curvatures as weights, a rule's quality is the root of its own score statistic."""
    support = max(_LEAST_SUPPORT, 1 / model.curvatures.sum())
    search = BeamSearch(
        table,
        model.curvatures,
        size_weight=0.5,
        min_support=support,
        allow_ranges=False,
        two_sided=True,
    )
    return search.find_candidates(SubgroupTarget(slice(None), model.residuals), depth, most, _BEAM)


def _most_important(
    coded: _Coded, sources: list[int], design: Design, model: GrowingModel
) -> list[int]:
    """By the statistics of an original's columns in the model, plus that of its best condition."""
    if len(sources) <= MOST_SEARCHED:
        return sources
    importance = dict.fromkeys(sources, 0.0)
    for single in reversed(_search(coded.table(sources), model, 1, 10 * len(sources))):
        importance[sources[single.conditions[0].column_index]] = (
            single.quality**2 / model.dispersion
        )
    for own, statistic in zip(design.sources, model.importances(), strict=False):
        for source in own:
            importance[source] += statistic
    return sorted(sorted(sources, key=lambda source: -importance[source])[:MOST_SEARCHED])


def _grow(model: GrowingModel, coded: _Coded, sources: list[int], chooser: Chooser) -> None:
    """Search the residuals, choose and fit again, until a round adds nothing."""
    table, values = coded.table(sources), RuleValues(coded.grids, coded.codes)
    for rounds_left in reversed(range(ROUNDS)):
        found = [each.conditions for each in _search(table, model, _DEPTH, _PROPOSALS // 2)]
        del found[_PROPOSALS:]
        if not found:
            break
        sharp = found[:_SHARP_PROPOSALS]
        pool = [_rule(each, sources, coded, is_gradual=False) for each in sharp]
        pool += [_rule(each, sources, coded, is_gradual=True) for each in found]
        columns = values.write(pool, np.empty((len(pool), table.codes.shape[1]), np.float32))
        scores = model.scores(columns)
        tests = np.array([_tests(each, table, len(coded.grids)) for each in sharp + found])
        chooser.choose(pool, len(sharp), scores, tests)
        if not (scores.chosen and rounds_left and chooser.has_room):
            break
        model.add(columns, scores)


class Chooser:
    """Takes the rules that pass the test, and the weaker ones that those have earned.

    Several sure rules suggest many more, each too weak to prove itself, as boosting's are. So k
    rules that pass earn 8k(k - 2) that need only explain more than a column of noise does on
    average. These hold much noise, and are tamed in three ways. They read only originals that
    have passed some test, they are gradual, and they are so low that a penalty of 1 about halves
    their coefficients, or more.
    """

    def __init__(self, alpha: float, most: int, proven: Iterable[int]) -> None:
        self._alpha, self._most, self._passed = alpha, most, 0
        self._proven = set(proven)
        self.heights: dict[Rule, float] = {}

    @property
    def has_room(self) -> bool:
        """Whether another rule may be taken."""
        return len(self.heights) < self._most

    def choose(self, pool: list[Rule], sharp: int, scores: Scores, tests: FloatArray) -> None:
        """Choose from one round's pool, whose first `sharp` rules are the sharp ones."""
        bars, is_eligible = self._bars(tests), self._on_proven_columns(pool)
        while self.has_room:
            statistics = scores.statistics()
            margins = statistics - bars
            best = int(margins[:sharp].argmax() if margins[:sharp].max() > 0 else margins.argmax())
            if margins[best] > 0:
                self.heights[pool[best]] = 1.0
                self._passed += 1
                self._proven |= {clause.source for clause in pool[best]}
                bars, is_eligible = self._bars(tests), self._on_proven_columns(pool)
            else:
                statistics *= is_eligible
                best = sharp + int(statistics[sharp:].argmax())
                earned = _EARNED * self._passed * (self._passed - 2)
                # A refit finds better rules than the last of a long round would be.
                is_long = len(scores.chosen) >= self._most / (ROUNDS - 1)
                if len(self.heights) - self._passed >= earned or is_long or statistics[best] <= 1:
                    return
                height = max(scores.information(best), 1) ** -0.5
                self.heights.setdefault(pool[best], float(f"{height:.1g}"))
            scores.choose(best)

    def _on_proven_columns(self, pool: list[Rule]) -> BoolArray:
        return np.array([all(clause.source in self._proven for clause in rule) for rule in pool])

    def _bars(self, tests: FloatArray) -> FloatArray:
        """Bonferroni's for the first rule, and Benjamini and Hochberg's for the next."""
        return np.asarray(chdtri(1, np.minimum(self._alpha * (self._passed + 1) / tests, 1)))


def _tests(conditions: Conjunction, table: BinnedMatrix, columns: int) -> float:
    """How many rules of this shape any of the columns could make, times the number of lengths."""
    tails = (2 * table.regular_bin_counts[each.column_index] for each in conditions)
    return float(_DEPTH * math.comb(columns, len(conditions)) * math.prod(tails))


def _rule(conditions: Conjunction, sources: list[int], coded: _Coded, *, is_gradual: bool) -> Rule:
    clauses = []
    for column, kind, codes in conditions:
        source = sources[column]
        if kind == "missing":
            clauses.append(Clause(source, "is missing"))
        else:
            cut = codes[0] - 1 if codes[0] else codes[-1]
            fades = is_gradual and coded.grids[source].can_fade[cut]
            clauses.append(Clause(source, ">" if codes[0] else "<=", cut, fades))
    return tuple(clauses)
