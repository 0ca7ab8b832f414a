"""A learning-rate schedule with both a step limit and a time limit."""

from dataclasses import dataclass

from t2sfast.training.checkpoint import TrainingState
from t2sfast.training.loop import TrainingConfig


@dataclass(frozen=True)
class BoundedTrainingConfig(TrainingConfig):
    """The schedule ends after `steps` or `seconds`, whichever comes first."""

    def compute_completed_fraction(self, state: TrainingState) -> float:
        assert self.seconds is not None
        return max(super().compute_completed_fraction(state), min(1.0, state.seconds / max(self.seconds, 1e-9)))
