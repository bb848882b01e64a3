"""Brute-force implementations that follow each method's definition, in plain Python.

`x` holds a column's values and `y` their classes. A cut is represented by the largest value on its
left, and a bin by a `Counter` of its classes.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from fractions import Fraction
from functools import cache
from itertools import combinations, pairwise
from statistics import NormalDist
from typing import NamedTuple

from scipy import stats

SCORE_TOLERANCE = 1e-11
"""Scores that differ by less than this are tied."""


def list_candidate_cuts(x):
    return sorted(set(x))[:-1]


def count_classes_by_bin(x, y, cuts):
    """Return the class counts of each bin."""
    cuts = sorted(cuts)
    bins = [Counter() for _ in range(len(cuts) + 1)]
    for value, label in zip(x, y, strict=True):
        bins[bisect_left(cuts, value)][label] += 1
    return bins


def compute_entropy(counts):
    proportions = [count / counts.total() for count in counts.values() if count]
    return -sum(p * math.log2(p) for p in proportions)


def compute_information_gain(bins):
    totals = sum(bins, Counter())
    total_entropy = sum(counts.total() * compute_entropy(counts) for counts in bins)
    return compute_entropy(totals) - total_entropy / totals.total()


def select_first_best(candidates, scores):
    """Return the first candidate that ties for the highest score, and its score."""
    required_score = max(scores) - SCORE_TOLERANCE * max(abs(max(scores)), 1e-2)
    index = next(index for index, score in enumerate(scores) if score >= required_score)
    return candidates[index], scores[index]


# MDLP


def find_mdlp_cuts(x, y):
    candidates = list_candidate_cuts(x)
    if not candidates:
        return []
    gains = [compute_information_gain(count_classes_by_bin(x, y, [cut])) for cut in candidates]
    cut, gain = select_first_best(candidates, gains)

    totals = Counter(y)
    cost = math.log2(len(x) - 1) + math.log2(3 ** len(totals) - 2)
    cost -= len(totals) * compute_entropy(totals)
    cost += sum(
        len(counts) * compute_entropy(counts) for counts in count_classes_by_bin(x, y, [cut])
    )
    if gain <= SCORE_TOLERANCE or len(x) * gain <= cost:
        return []

    rows = list(zip(x, y, strict=True))
    left_x, left_y = zip(*[(value, label) for value, label in rows if value <= cut], strict=True)
    right_x, right_y = zip(*[(value, label) for value, label in rows if value > cut], strict=True)
    return [*find_mdlp_cuts(left_x, left_y), cut, *find_mdlp_cuts(right_x, right_y)]


# CAIM, Ameva, CACC, ur-CAIM and HDD


def compute_caim_score(bins):
    return sum(max(counts.values()) ** 2 / counts.total() for counts in bins) / len(bins)


def compute_phi_squared(bins):
    totals = sum(bins, Counter())
    phi_squared = -1
    for counts in bins:
        for label, count in counts.items():
            phi_squared += Fraction(count**2, counts.total() * totals[label])
    return phi_squared


def compute_ameva_score(bins):
    totals = sum(bins, Counter())
    return float(totals.total() * compute_phi_squared(bins) / (len(bins) * (len(totals) - 1)))


def compute_cacc_score(bins):
    y = compute_phi_squared(bins) / math.log(len(bins) + 1)
    return math.sqrt(y / (y + 1))


def compute_ur_caim_score(bins):
    totals = sum(bins, Counter())
    row_count = totals.total()
    information_terms = []
    joint_entropy_terms = []
    bin_entropy_terms = []
    for counts in bins:
        p_bin = counts.total() / row_count
        bin_entropy_terms.append(-p_bin * math.log(p_bin))
        for label, count in counts.items():
            p_joint = count / row_count
            p_class = totals[label] / row_count
            log_ratio = math.log(p_joint / (p_bin * p_class))
            information_terms.append((1 - p_class) * p_joint * log_ratio)
            joint_entropy_terms.append(-p_joint * math.log(p_joint))
    caim = compute_caim_score(bins) / row_count
    joint_entropy = sum(joint_entropy_terms)
    return caim * sum(information_terms) / joint_entropy * sum(bin_entropy_terms) / joint_entropy


def find_greedy_cuts(x, y, compute_score, *, force_min_bins=True, max_decrease=0.0, max_bins=None):
    class_count = len(set(y))
    candidates = list_candidate_cuts(x)
    cuts = []
    current_score = 0.0
    while candidates and class_count > 1 and len(cuts) + 1 < (max_bins or math.inf):
        scores = [compute_score(count_classes_by_bin(x, y, [*cuts, cut])) for cut in candidates]
        cut, score = select_first_best(candidates, scores)
        is_accepted = score + max_decrease > current_score * (1 + SCORE_TOLERANCE) + 1e-14
        is_forced = force_min_bins and len(cuts) + 1 < class_count
        if not (is_accepted or is_forced):
            break
        candidates.remove(cut)
        cuts.append(cut)
        current_score = score
    return sorted(cuts)


def find_hdd_cuts(x, y, coefficient, max_bins):
    class_count = len(set(y))
    margin = len(y) // class_count - coefficient * len(y) / class_count
    max_decrease = max(margin / max(class_count - 1, 1), 0)
    return find_greedy_cuts(x, y, compute_caim_score, max_decrease=max_decrease, max_bins=max_bins)


# IDD


def compute_idd_distance(lower_counts, upper_counts, labels, distance):
    if distance == "euclidean":
        return math.sqrt(sum((lower_counts[label] - upper_counts[label]) ** 2 for label in labels))
    lower_majority = max(labels, key=lambda label: lower_counts[label])
    upper_majority = max(labels, key=lambda label: upper_counts[label])
    return min(
        upper_counts.total() - upper_counts[lower_majority],
        lower_counts.total() - lower_counts[upper_majority],
    )


def compute_idd_votes_and_distances(x, y, neighborhood, window, distance):
    """Return a pair of votes and distance for each distinct value."""
    labels = sorted(set(y))
    bins = count_classes_by_bin(x, y, list_candidate_cuts(x))
    value_count = len(bins)
    distances = [0.0] * value_count
    for index in range(neighborhood, value_count - neighborhood):
        lower_counts = sum(bins[index - neighborhood : index], Counter())
        upper_counts = sum(bins[index + 1 : index + 1 + neighborhood], Counter())
        distances[index] = compute_idd_distance(lower_counts, upper_counts, labels, distance)

    votes = [0] * value_count
    for start in range(1, value_count - neighborhood):
        indices = range(start, min(start + window, value_count))
        votes[max(indices, key=lambda index: distances[index])] += 1
    return list(zip(votes, distances, strict=True))


def find_idd_cuts(x, y, bin_count, neighborhood, window, distance):
    if len(set(y)) < 2:
        return []
    pairs = compute_idd_votes_and_distances(x, y, neighborhood, window, distance)
    if bin_count is None:
        selected_indices = [index for index, (votes, _) in enumerate(pairs) if votes == window]
    else:
        scores = [math.prod(pair) for pair in pairs]
        indices = [index for index, score in enumerate(scores) if score]
        indices.sort(key=lambda index: -round(scores[index], 9))
        selected_indices = sorted(indices[: bin_count - 1])
    candidates = list_candidate_cuts(x)
    return [candidates[index - 1] for index in selected_indices]


# ChiMerge and Modified Chi2


def compute_chi2(left, right):
    left_total = left.total()
    right_total = right.total()
    chi2 = 0
    for label, count in (left + right).items():
        difference = left[label] * right_total - right[label] * left_total
        chi2 += Fraction(difference**2, left_total * right_total * count)
    return chi2


@cache
def compute_critical_value(alpha, degrees_of_freedom):
    return stats.chi2.isf(alpha, degrees_of_freedom) if degrees_of_freedom else math.inf


def find_chimerge_cuts(x, y, alpha, max_bins=None):
    class_count = len(set(y))
    if class_count < 2:
        return []
    critical_value = compute_critical_value(alpha, class_count - 1)
    cuts = list_candidate_cuts(x)
    while cuts:
        statistics = [
            compute_chi2(left, right) for left, right in pairwise(count_classes_by_bin(x, y, cuts))
        ]
        if min(statistics) >= critical_value and len(cuts) < (max_bins or math.inf):
            break
        del cuts[statistics.index(min(statistics))]
    return cuts


def count_consistent_rows(columns, y, cuts_by_column):
    """Count the rows whose combination of bins holds a single class."""
    labels_by_cell = defaultdict(list)
    for *values, label in zip(*columns, y, strict=True):
        cell = tuple(map(bisect_left, cuts_by_column, values, strict=True))
        labels_by_cell[cell].append(label)
    return sum(len(labels) for labels in labels_by_cell.values() if len(set(labels)) == 1)


def merge_insignificant_pairs(x, y, cuts, alpha):
    """Return the cuts that Modified Chi2 keeps at one significance level."""
    cuts = list(cuts)
    while cuts:
        margins = []
        for left, right in pairwise(count_classes_by_bin(x, y, cuts)):
            critical_value = compute_critical_value(alpha, len(left + right) - 1)
            margins.append(critical_value - compute_chi2(left, right))
        if max(margins) <= 0:
            break
        del cuts[margins.index(max(margins))]
    return cuts


def find_modified_chi2_cuts(columns, y):
    def merge_all_columns(cuts_by_column, alpha):
        pairs = zip(columns, cuts_by_column, strict=True)
        return [merge_insignificant_pairs(x, y, cuts, alpha) for x, cuts in pairs]

    cuts_by_column = [list_candidate_cuts(x) for x in columns]
    raw_consistency = count_consistent_rows(columns, y, cuts_by_column)
    cuts_by_column = merge_all_columns(cuts_by_column, 1.0)

    # Phase 1 merges all columns together, until that lowers the consistency.
    alpha = 0.5
    while alpha >= 1e-12 and any(cuts_by_column):
        merged = merge_all_columns(cuts_by_column, alpha)
        if count_consistent_rows(columns, y, merged) < raw_consistency:
            break
        cuts_by_column = merged
        alpha *= 0.9

    # Phase 2 merges one column at a time, and freezes each that lowers the consistency.
    active_indices = list(range(len(columns)))
    while alpha >= 1e-12 and any(cuts_by_column[index] for index in active_indices):
        for index in list(active_indices):
            merged = list(cuts_by_column)
            merged[index] = merge_insignificant_pairs(columns[index], y, merged[index], alpha)
            if count_consistent_rows(columns, y, merged) < raw_consistency:
                active_indices.remove(index)
            else:
                cuts_by_column = merged
        alpha *= 0.9
    return cuts_by_column


# D-MIAT


class Tail(NamedTuple):
    g_statistic: float
    row_count: int
    hits: int


def compute_g_statistic(hits, tail_size, class_size, row_count):
    """Compute G for the 2 × 2 table of a tail against a class."""
    rest_size = row_count - tail_size
    other_classes_size = row_count - class_size
    cells = [
        (hits, tail_size * class_size),
        (tail_size - hits, tail_size * other_classes_size),
        (class_size - hits, rest_size * class_size),
        (rest_size - class_size + hits, rest_size * other_classes_size),
    ]
    return 2 * sum(
        count * math.log(count * row_count / product) for count, product in cells if count
    )


def compute_maximally_selected_p_value(g_statistic, class_count, row_count, min_share):
    """Compute Miller and Siegmund's approximation, multiplied over the classes."""
    share = min(max(min_share, 1 / row_count), 0.5)
    z = math.sqrt(max(g_statistic, 1))
    factor = (z - 1 / z) * 2 * math.log((1 - share) / share) + 4 / z
    return min(class_count * NormalDist().pdf(z) * factor, 1)


def list_met_criteria(counts, label, g_statistic, totals, method):
    """Return the criteria under which a tail with these class counts qualifies for `label`."""
    hits = counts[label]
    row_count = totals.total()
    lift = Fraction(hits * row_count, counts.total() * totals[label])
    support = Fraction(hits if method.support_of == "class" else counts.total(), row_count)
    if support < Fraction(str(method.min_support)) or lift <= 1:
        return []
    if method.alpha is not None:
        p_value = compute_maximally_selected_p_value(
            g_statistic, len(totals), row_count, method.min_support
        )
        if g_statistic <= 4 or p_value >= method.alpha:
            return []

    criteria = [f"lift{limit:g}" for limit in method.min_lift if lift >= Fraction(str(limit))]
    is_pure = method.max_entropy is not None and compute_entropy(counts) <= method.max_entropy
    if is_pure and label == max(sorted(counts), key=counts.get):
        criteria.append("entropy")
    if criteria and method.strongest:
        criteria.append("strongest")
    return criteria


def find_qualifying_tails(x, y, method):
    """Return the qualifying tails by side, criterion and class."""
    totals = Counter(y)
    tails = defaultdict(list)
    for cut in list_candidate_cuts(x):
        for side, counts in zip(("low", "high"), count_classes_by_bin(x, y, [cut]), strict=True):
            for label, hits in counts.items():
                g = round(compute_g_statistic(hits, counts.total(), totals[label], len(x)), 9)
                for criterion in list_met_criteria(counts, label, g, totals, method):
                    tails[side, criterion, label].append(Tail(g, counts.total(), hits))
    return tails


def find_dmiat_rules(x, y, method):
    """Return the rules as a set of (side, criterion, label, rows, hits)."""
    tails_by_label = defaultdict(dict)
    for (side, criterion, label), tails in sorted(find_qualifying_tails(x, y, method).items()):
        if criterion == "strongest":
            best_tail = max(tails, key=lambda tail: (tail.g_statistic, tail.row_count))
        else:
            best_tail = max(tails, key=lambda tail: tail.row_count)
        tails_by_label[side, criterion][label] = best_tail

    rules = set()
    for (side, criterion), tails in tails_by_label.items():
        labels = list(tails)
        if not method.per_class:
            g_statistics = [tail.g_statistic for tail in tails.values()]
            labels = [labels[g_statistics.index(max(g_statistics))]]
        for label in labels:
            rules.add((side, criterion, label, tails[label].row_count, tails[label].hits))
    return rules


# K-means


def solve_kmeans(x, bin_count):
    """Return the minimum sum of squares and the lowest cuts that reach it, in exact arithmetic."""
    value_counts = sorted(Counter(map(Fraction, x)).items())
    values = [value for value, _ in value_counts]
    row_counts = [0]
    sums = [0]
    squares = [0]
    for value, count in value_counts:
        row_counts.append(row_counts[-1] + count)
        sums.append(sums[-1] + count * value)
        squares.append(squares[-1] + count * value**2)

    def compute_cost(start, stop):
        row_count = row_counts[stop] - row_counts[start]
        return squares[stop] - squares[start] - (sums[stop] - sums[start]) ** 2 / row_count

    # `solutions[stop]` is the cost and the cuts of the best binning of `values[:stop]`.
    solutions = {stop: (compute_cost(0, stop), []) for stop in range(1, len(values) + 1)}
    for cut_count in range(1, min(bin_count, len(values))):
        next_solutions = {}
        for stop in range(cut_count + 1, len(values) + 1):
            candidates = []
            for start in range(cut_count, stop):
                cost, cuts = solutions[start]
                candidates.append((cost + compute_cost(start, stop), [*cuts, values[start - 1]]))
            next_solutions[stop] = min(candidates)
        solutions = next_solutions
    return solutions[len(values)]


# Optimal. `target_type` is "two" or "many" classes, or "continuous".


def compute_information_value(bins):
    totals = sum(bins, Counter())
    non_event, event = sorted(totals)
    information_value = 0.0
    for counts in bins:
        smoothed = {}
        for label, class_size in totals.items():
            pseudo_count = min(counts.total() * class_size / totals.total(), 1) / 2
            smoothed[label] = (counts[label] or pseudo_count) / class_size
        difference = counts[event] / totals[event] - counts[non_event] / totals[non_event]
        information_value += difference * math.log(smoothed[event] / smoothed[non_event])
    return information_value


def compute_mean(counts):
    return sum(Fraction(value) * count for value, count in counts.items()) / counts.total()


def compute_optimal_objective(x, y, cuts, target_type):
    """Return the objective of a binning, and each bin's event rate or mean."""
    bins = count_classes_by_bin(x, y, cuts)
    means = [compute_mean(counts) for counts in bins]
    if target_type == "continuous":
        overall_mean = sum(y) / len(y)
        pairs = zip(bins, means, strict=True)
        return sum(counts.total() * (mean - overall_mean) ** 2 for counts, mean in pairs), means
    if target_type == "many":
        return compute_information_gain(bins), means
    return compute_information_value(bins), means


def follows_trend(rates, trend):
    """Return whether `rates` follow `trend`. Equal neighbors fit every trend."""
    if trend is None:
        return True
    steps = ["up" if b > a else "down" for a, b in pairwise(rates) if a != b]
    forbidden = {"ascending": "down", "descending": "up", "peak": "down up", "valley": "up down"}
    return forbidden[trend] not in " ".join(steps)


def solve_optimal(x, y, target_type, max_bins, min_share, trend):
    """Return the best objective of all allowed binnings, and the fewest cuts that reach it."""
    min_row_count = Fraction(str(min_share)) * len(x)
    results = [(0.0, 0)]
    for cut_count in range(1, max_bins):
        for cuts in combinations(list_candidate_cuts(x), cut_count):
            if min(counts.total() for counts in count_classes_by_bin(x, y, cuts)) < min_row_count:
                continue
            objective, rates = compute_optimal_objective(x, y, cuts, target_type)
            if target_type == "many" or follows_trend(rates, trend):
                results.append((objective, cut_count))
    best_objective = max(objective for objective, _ in results)
    cut_counts = [
        count for objective, count in results if objective >= best_objective - SCORE_TOLERANCE
    ]
    return best_objective, min(cut_counts)
