"""A classifier and a regressor that diagnose the shift and choose their own adaptation."""

from domainshift._inputs.types import Column, Data, Floats
from domainshift.auto._engine import AutoAdapt
from domainshift.base import TargetClassifier, TargetRegressor
from domainshift.learners.plain import PlainClassifier, PlainRegressor


class AutoAdaptClassifier(AutoAdapt, TargetClassifier):
    """Diagnose the shift, and blend the methods that suit it, no adaptation among them.

    Give it a frame as it comes, an array, sparse features or embeddings. Its candidates are the
    plain models, a correction of the class mix, aligned columns and self-training, and with target
    labels also models that upweight those or learn from them alone.

    The rows give each candidate a first weight. Each large source then plays the target, and so do
    the target's own labels if there are six or more, and the losses there update the weights.
    Where nothing tells a new population from a new instrument, it stays close to no adaptation.

    Parameters
    ----------
    estimator : classifier, default=None
        The kind of model to adapt. By default `learners.PlainClassifier`'s average of linear,
        kernel and tree models. Yours gets your columns as they are, or encoded if it cannot take
        them. A `FrozenEstimator` is never refitted: target rows are moved towards the source and
        its outputs recalibrated. Give it labelled source rows that it was not trained on.
    assume : {"auto", "measurement", "population", "class mix"}, default="auto"
        What you know differs: how the columns are measured, who the rows are, or only the classes'
        shares.
    scoring : str or scorer, default=None
        The metric that the candidates are weighed by, as in `compare`. By default the
        Brier score. A scorer sees the model's outputs, and not the rows.
    validate : bool, default=True
        Hold out sources and target labels, to weigh the candidates and to calibrate. That about
        doubles the time. Target labels are trained on either way.
    assume_held_out : bool, default=False
        Skip the check that a frozen model was not trained on the source's rows.
    target_domain : str or int, default="target"
        The name of the target in `domains`.

    Attributes
    ----------
    explanation_ : str
        What was chosen and why.
    weights_ : dict
        The candidates that are averaged, with their weights, largest first.
    estimators_ : dict
        Those candidates, as fitted public estimators.
    blend_, unadapted_ : learners.BlendClassifier
        The corrected average that predicts for the target, and the model for rows of a source.
    encoder_ : learners.TableEncoder or None
        What turns rows into the input of those, unless they take the rows as they are.
    shift_ : {"none", "class mix", "features", "unknown"}
        What was found at the 1% level. "unknown" means that no target rows came.
    shift_pvalue_ : float
        Of a conservative test that no column changed its mean or spread, beyond what a class mix
        explains.
    moved_columns_ : list
        The columns that failed it, most clearly first. At most 500 are tested.
    target_mix_ : ndarray of shape (n_classes,)
        The mean predicted probability of each class in the target.
    scores_ : DataFrame
        Each candidate's score (rows) on the hidden labels of each domain (columns), from smaller
        fits: by `scoring`, or else the accuracy. NaN where it could not run, and empty if
        there was nothing to hold out.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    domains_ : list
        The names of the fitted domains.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    Notes
    -----
    The fitted estimator holds no row, unless your own `estimator` does. The default models learn
    from at most 200,000 source rows, or from a quarter of them if that is more.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> new = 0.7 * X[1::2]  # Another laboratory reads everything 30% lower.
    >>> model = ds.AutoAdaptClassifier().fit(X[::2], y[::2], X_target=new)
    >>> next(iter(model.weights_))
    'aligned columns'
    >>> model.score(new, y[1::2]) > 0.9
    True
    """

    plain_model = PlainClassifier

    def _logits(self, X: Data, domains: Column) -> Floats:
        return self._outputs(X, domains)


class AutoAdaptRegressor(AutoAdapt, TargetRegressor):
    """Diagnose the shift, and blend the methods that suit it, no adaptation among them.

    Give it a frame as it comes, an array, sparse features or embeddings. Its candidates are the
    plain models and aligned columns, and with target labels also models that upweight those or
    learn from them alone. Those labels then correct the level and slope of the predictions.

    The rows give each candidate a first weight. Each large source then plays the target, and so do
    the target's own labels if there are six or more, and the losses there update the weights.
    Where nothing tells a new population from a new instrument, it stays close to no adaptation.

    Parameters
    ----------
    estimator : regressor, default=None
        The kind of model to adapt. By default `learners.PlainRegressor`'s average of linear,
        kernel and tree models. Yours gets your columns as they are, or encoded if it cannot take
        them. A `FrozenEstimator` is never refitted: target rows are moved towards the source and
        its outputs recalibrated. Give it labelled source rows that it was not trained on.
    assume : {"auto", "measurement", "population"}, default="auto"
        What you know differs: how the columns are measured, or who the rows are.
    scoring : str or scorer, default=None
        The metric that the candidates are weighed by, as in `compare`. By default the
        squared error. A scorer sees the model's outputs, and not the rows.
    validate : bool, default=True
        Hold out sources and target labels, to weigh the candidates and to calibrate. That about
        doubles the time. Target labels are trained on either way.
    assume_held_out : bool, default=False
        Skip the check that a frozen model was not trained on the source's rows.
    target_domain : str or int, default="target"
        The name of the target in `domains`.

    Attributes
    ----------
    explanation_ : str
        What was chosen and why.
    weights_ : dict
        The candidates that are averaged, with their weights, largest first.
    estimators_ : dict
        Those candidates, as fitted public estimators.
    blend_, unadapted_ : learners.BlendRegressor
        The corrected average that predicts for the target, and the model for rows of a source.
    encoder_ : learners.TableEncoder or None
        What turns rows into the input of those, unless they take the rows as they are.
    shift_ : {"none", "features", "unknown"}
        What was found at the 1% level. "unknown" means that no target rows came.
    shift_pvalue_ : float
        Of a conservative test that no column changed its mean or spread.
    moved_columns_ : list
        The columns that failed it, most clearly first. At most 500 are tested.
    scores_ : DataFrame
        Each candidate's score (rows) on the hidden labels of each domain (columns), from smaller
        fits: by `scoring`, or else R². NaN where it could not run, and empty if
        there was nothing to hold out.
    domains_ : list
        The names of the fitted domains.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    Notes
    -----
    The fitted estimator holds no row, unless your own `estimator` does. The default models learn
    from at most 200,000 source rows, or from a quarter of them if that is more.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> new, truth = X[1::2], y[1::2] + 100  # Another clinic scores everyone higher.
    >>> known = np.where(np.arange(len(truth)) < 20, truth, np.nan)
    >>> model = ds.AutoAdaptRegressor().fit(X[::2], y[::2], X_target=new, y_target=known)
    >>> model.score(new[20:], truth[20:]) > 0.2
    True
    """

    plain_model = PlainRegressor

    def predict(self, X: Data, *, domains: Column = None) -> Floats:
        """Predict for rows, taken as the target's unless `domains` names a source."""
        return self._outputs(X, domains)[:, 0]
