import torch

from t2sfast.training.dataloader import iterate_with_echoing


def test_worker_process_yields_the_same_batches_as_main_process(batch_sampler):
    actual, expected = (
        list(iterate_with_echoing(batch_sampler, lambda batch, _: batch.series, range(3, 7), 2, workers))
        for workers in (1, 0)
    )
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
