"""scikit-learn's LocalOutlierFactor, scored by pglof's engine."""

from pglof.sklearn.estimator import LocalOutlierFactor

__all__ = ["LocalOutlierFactor"]
