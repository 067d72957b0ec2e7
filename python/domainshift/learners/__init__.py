"""The plain models that the automatic estimators blend, and the steps that ready rows for them."""

from domainshift._stored.public_names import pickle_by_public_names
from domainshift.learners.blend import BlendClassifier, BlendRegressor
from domainshift.learners.encoder import TableEncoder
from domainshift.learners.landmark_ridge import LandmarkRidgeClassifier, LandmarkRidgeRegressor
from domainshift.learners.plain import PlainClassifier, PlainRegressor
from domainshift.learners.scaler import TableScaler
from domainshift.learners.shrunken_ridge import ShrunkenRidgeClassifier

__all__ = [
    "BlendClassifier",
    "BlendRegressor",
    "LandmarkRidgeClassifier",
    "LandmarkRidgeRegressor",
    "PlainClassifier",
    "PlainRegressor",
    "ShrunkenRidgeClassifier",
    "TableEncoder",
    "TableScaler",
]

pickle_by_public_names(__name__)
