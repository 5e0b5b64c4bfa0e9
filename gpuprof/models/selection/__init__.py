"""Feature selectors for scikit-learn."""

from gpuprof.models.selection.selectors import FFSTBE, Backward, Forward, MutualInformation

__all__ = ["FFSTBE", "Backward", "Forward", "MutualInformation"]
