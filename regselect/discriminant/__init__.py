"""Classifiers that are least squares on coded classes."""

from regselect.discriminant.classes import ENDA, FDA, RDA, RFDA, RRDA, LaDA
from regselect.discriminant.results import DiscriminantResults

__all__ = ["ENDA", "FDA", "RDA", "RFDA", "RRDA", "DiscriminantResults", "LaDA"]
