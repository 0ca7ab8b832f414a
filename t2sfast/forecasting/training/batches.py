"""Shuffled batches of a corpus. Each depends only on the seed and the step, so a run can resume."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from torch.utils.data import DataLoader, Dataset

from t2sfast.forecasting.training.windows import Examples, concatenate_examples, select_examples


@dataclass
class BatchSource(Dataset[list[Examples]]):
    """Item i is a list of `batch_count * epoch_count` batches. Each epoch has other steps of the same windows."""

    draw_group: Callable[[np.random.Generator], Examples]
    batch_size: int
    batch_count: int
    epoch_count: int
    seed: int

    def __getitem__(self, index: int) -> list[Examples]:
        rng, groups = np.random.default_rng([self.seed, index]), list[Examples]()
        window_count = self.batch_size * self.batch_count
        while sum(len(group.targets) for group in groups) < window_count:
            groups.append(self.draw_group(rng))
        examples = concatenate_examples(groups)
        return [
            select_examples(examples, rows, slice(epoch, None, self.epoch_count))
            for epoch in range(self.epoch_count)
            for rows in rng.permutation(window_count).reshape(self.batch_count, -1)
        ]

    def iterate_batches(self, steps: range, worker_count: int = 0) -> Iterator[Examples]:
        first_index, skipped_count = divmod(steps.start, self.batch_count * self.epoch_count)
        indices = range(first_index, steps.stop)
        items: Iterable[list[Examples]] = map(self.__getitem__, indices)
        if worker_count:
            items = DataLoader(
                self, None, sampler=indices, num_workers=worker_count, collate_fn=list, multiprocessing_context="fork"
            )
        return islice((batch for item in items for batch in item), skipped_count, None)
