"""Fitting the candidate models, and weighing them by the diagnosis of the shift."""

from typing import NamedTuple

import numpy as np

from domainshift._inputs.labels import UNLABELLED
from domainshift._inputs.types import Floats, Matrix
from domainshift._models.class_mix import class_shares
from domainshift.auto._diagnosis import (
    cautious_mix_ratios,
    coherence_gain,
    distance_from_mixtures,
    feature_shift_pvalue,
    ranking_agreement,
)
from domainshift.auto._self_trained import (
    SelfTrainedRidge,
    fit_self_trained_ridge,
    share_of_clusters,
)
from domainshift.auto._supervised import Logistic, ShrunkenRidge, shortage_of_rows
from domainshift.self_training._clusters import ClusterModel, fit_clusters
from domainshift.self_training._pseudo_labels import ramp, reweight
from domainshift.self_training._sample import Sample
from domainshift.self_training._units import Units
from domainshift.self_training._views import ViewMap, fit_views

PLAIN = "no adaptation"
SHRUNKEN = "stronger regularisation"
CLASS_MIX = "class-mix correction"
CLUSTERS = "pseudo-label clusters"
SELF_TRAINED = "self-trained ridge"
TARGET_LABELS = "upweighted target labels"

# The most that a class share is multiplied or divided by where the features have moved too.
_LARGEST_RATIO = 1.2
_SOURCE_AS_ROWS = 25

Blend = dict[str, float]


class Diagnosis(NamedTuple):
    """The evidence. Shares run from 0 to 1; a statistic that was not needed is NaN."""

    pvalue: float = np.nan
    shifted: float = 0.0
    distance: float = np.nan
    broken: float = 0.0
    agreement: float = np.nan
    coherence_gain: float = np.nan
    mix_moved: bool = False


class Candidates(NamedTuple):
    """The fitted models. Those that cannot be needed are None."""

    logistic: Logistic
    shrunken: ShrunkenRidge | None
    shrunken_share: float
    mix_ratios: Floats | None = None
    upweighted: Logistic | None = None
    view_map: ViewMap | None = None
    clusters: ClusterModel | None = None
    self_trained: SelfTrainedRidge | None = None
    target_code: int = 0

    @property
    def names(self) -> list[str]:
        models = {
            PLAIN: self.logistic,
            SHRUNKEN: self.shrunken,
            CLASS_MIX: self.mix_ratios,
            CLUSTERS: self.clusters,
            SELF_TRAINED: self.self_trained,
            TARGET_LABELS: self.upweighted,
        }
        return [name for name, model in models.items() if model is not None]

    @property
    def unadapted(self) -> Blend:
        return positive({PLAIN: 1 - self.shrunken_share, SHRUNKEN: self.shrunken_share})

    def probabilities(self, X: Matrix, names: list[str]) -> dict[str, Floats]:
        """Those of at least the named candidates, for rows of the target."""
        found = {PLAIN: self.logistic.probabilities(X)}
        if self.shrunken is not None and {SHRUNKEN, CLASS_MIX} & set(names):
            found[SHRUNKEN] = self.shrunken.probabilities(X)
        if self.mix_ratios is not None and CLASS_MIX in names:
            found[CLASS_MIX] = reweight(blended(found, self.unadapted), self.mix_ratios)
        if self.upweighted is not None and TARGET_LABELS in names:
            found[TARGET_LABELS] = self.upweighted.probabilities(X)
        if self.view_map is not None and {CLUSTERS, SELF_TRAINED} & set(names):
            views = self.view_map(X, np.full(X.shape[0], self.target_code))
            for name, model in ((CLUSTERS, self.clusters), (SELF_TRAINED, self.self_trained)):
                if model is not None and name in names:
                    found[name] = model.probabilities(views)
        return found

    def only_for(self, blend: Blend) -> "Candidates":
        """Without the large models that `blend` does not use."""
        kept = self if CLUSTERS in blend else self._replace(clusters=None)
        if {CLUSTERS, SELF_TRAINED} & set(blend):
            return kept
        return kept._replace(view_map=None, self_trained=None)


class Fit(NamedTuple):
    """The candidates, with the blend that the diagnosis asks for and the target's class mix."""

    candidates: Candidates
    blend: Blend
    diagnosis: Diagnosis
    mix: Floats


def positive(blend: Blend) -> Blend:
    return {name: float(weight) for name, weight in blend.items() if weight > 0}


def blended(probabilities: dict[str, Floats], blend: Blend) -> Floats:
    return np.sum([weight * probabilities[name] for name, weight in blend.items()], axis=0)


def fit_candidates(sample: Sample, units: Units, *, all_of_them: bool = False) -> Fit:
    """Fit what the diagnosis needs, or `all_of_them` so that labels can judge between them."""
    has_target = sample.n_target > 0
    pvalue = feature_shift_pvalue(sample, units) if has_target else np.nan
    shifted = ramp(-np.log10(pvalue + 1e-300), 2, 5) if has_target else 0.0
    candidates, prior = _fit_supervised(sample, units, shifted, all_of_them)
    if not has_target:
        return Fit(candidates, candidates.unadapted, Diagnosis(), prior)

    target = sample.X[sample.target]
    unadapted = candidates.probabilities(target, list(candidates.unadapted))
    ratios = cautious_mix_ratios(blended(unadapted, candidates.unadapted), prior)
    # EM overshoots. Where features have moved it also mistakes that for a mix, so it is held in.
    held_in = np.clip(ratios**0.5, 1 / _LARGEST_RATIO, _LARGEST_RATIO)
    candidates = candidates._replace(mix_ratios=ratios ** (0.7 - 0.7 * shifted) * held_in**shifted)
    corrected_mix = reweight(prior[None], ratios ** (1 - shifted) * held_in**shifted)[0]
    scores = candidates.logistic.scores(sample.X)
    distance = distance_from_mixtures(scores[sample.source], sample.y, scores[sample.target])
    broken = ramp(distance - 2 / np.sqrt(sample.n_target), 0.2, 0.6)
    diagnosis = Diagnosis(pvalue, shifted, distance, broken, mix_moved=bool((ratios != 1).any()))
    cautious = {CLASS_MIX: 1.0} if diagnosis.mix_moved else candidates.unadapted
    adapted = max(broken, shifted * ramp(sample.n_target, 0, 60))
    if adapted == 0 and not all_of_them:
        return Fit(candidates, cautious, diagnosis, corrected_mix)

    view_map, views, mix = fit_views(sample, units)
    clusters, clustered = fit_clusters(sample, views, mix)
    self_trained = fit_self_trained_ridge(sample, views, mix)
    candidates = candidates._replace(
        view_map=view_map,
        clusters=clusters,
        self_trained=self_trained,
        target_code=sample.target_code,
    )
    # Self-training is dropped if it only moves thresholds, which a class mix would explain too, or
    # if its labels follow the target's clusters no better than the source's model does.
    target_views = views.take(sample.target)
    both = clustered * self_trained.probabilities(target_views)
    agreement = ranking_agreement(scores[sample.target], np.log(both + 1e-18))
    corrected = reweight(blended(unadapted, candidates.unadapted), ratios)
    gain = coherence_gain(target_views.metric, both, [unadapted[PLAIN], corrected])
    useful = (1 - ramp(agreement, 0.88, 0.94)) * ramp(gain, 0.01, 0.06)
    adapted = max(broken, adapted * useful)
    share = share_of_clusters(sample, views) if adapted else 0.0
    blend = {name: (1 - adapted) * weight for name, weight in cautious.items()}
    blend |= {CLUSTERS: adapted * share, SELF_TRAINED: adapted * (1 - share)}
    diagnosis = diagnosis._replace(agreement=agreement, coherence_gain=gain)
    return Fit(candidates, positive(blend), diagnosis, mix if adapted > 0.5 else corrected_mix)


def _fit_supervised(
    sample: Sample, units: Units, shifted: float, all_of_them: bool
) -> tuple[Candidates, Floats]:
    """The models of all labelled rows, and the class mix of those rows."""
    labelled = np.flatnonzero(sample.labels != UNLABELLED)
    X, y, in_target = sample.X[labelled], sample.labels[labelled], labelled >= sample.n_source
    share = max(0.7 * shortage_of_rows(X, units), 0.25 * shifted)  # shrunken models travel better
    shrunken = ShrunkenRidge.of(X, y, units) if share or all_of_them else None
    candidates = Candidates(Logistic.of(X, y, units), shrunken, share)
    if in_target.any():
        # The whole source is only a prior here, for a target whose labels follow another rule.
        weights = np.where(in_target, 1, min(1, _SOURCE_AS_ROWS / sample.n_source))
        candidates = candidates._replace(upweighted=Logistic.of(X, y, units, weights))
    return candidates, class_shares(y, sample.n_classes)
