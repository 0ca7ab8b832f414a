"""Time the sampler and end-to-end generation on a GPU: `python -m bench.gpu.generate bundled|paper SERIES`.

The baselines run the same weights on dense bf16 tensors with SDPA: eager, eager in a CUDA graph, and in a CUDA graph
with the entire denoiser and the caption encoder's transformers compiled. Every implementation first parses the
captions in fp32, outside any CUDA graph; the baselines use a dense parser, which the last one compiles.
"""

import sys
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from bench.gpu.harness import capture_graph, enter_setup_phase, measure_matmul_flops, time_on_gpu
from bench.speed.pytorch_baseline import build_dense_generator, build_generator, compile_denoisers
from bench.speed.workloads import build_captions, count_flops
from t2sfast import Generator
from t2sfast.diffusion.sampler import sample_latents
from t2sfast.generation.request import get_default_sampler
from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.config import PAPER_CONFIG, STRIDE
from t2sfast.models.t2s.control_signals import CONTROL_CHANNELS
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY, load_model
from tests.support.random_models import create_random_model

LENGTH = 96
MAX_RELATIVE_ERROR = 0.1  # of any implementation against fp32; a larger error fails the benchmark

type Calls = dict[str, Callable[[], object]]


def build_generate_call(generator: Generator, series_count: int) -> Callable[[], object]:
    if generator.config.encoder:
        captions = list(islice(cycle(build_captions(series_count)), series_count))
        return partial(generator.generate, captions, LENGTH, seed=0)
    embeddings = np.random.default_rng(0).normal(0, 128**-0.5, (series_count, 128))
    return partial(generator.generate_from_embeddings, embeddings, LENGTH, seed=0)


def build_sampler_call(generator: Generator, series_count: int) -> Callable[[], Tensor]:
    """Return a call that samples latents from random noise and conditioning, with the default `SamplerConfig`."""
    config, device = generator.config, generator.device
    layout = PackedLayout(config.grid, [LENGTH] * series_count, device=device)
    latent_count = layout.padded_latents.total
    shapes = [(latent_count, config.vae.channels), (series_count, config.dit.condition_dim)]
    if config.dit.use_token_conditioning:
        shapes += [(layout.tokens.total, config.dit.width), (latent_count, STRIDE * CONTROL_CHANNELS)]
        layout.get_position_features("torch")  # torch.compile cannot trace the first access to a cached property
    rng = torch.Generator(device).manual_seed(0)
    inputs = [torch.randn(shape, generator=rng, device=device) for shape in shapes]
    denoiser, sampler_config = get_default_sampler(config)
    dit, runtime = getattr(generator._pipeline.model, denoiser), generator._pipeline._build_runtime(denoiser)
    return partial(sample_latents, dit, layout, sampler_config, runtime, *inputs)


def build_implementations(model: T2S) -> dict[str, Generator]:
    baselines = {name: build_dense_generator(model, "bf16") for name in ("eager", "eager graph")}
    baselines["compiled graph"] = compile_denoisers(build_dense_generator(model, "bf16", use_compile=True))
    for name, baseline in baselines.items():
        baseline._pipeline.use_cuda_graphs = name.endswith("graph")
    return {"t2sfast": build_generator(model), **baselines}


def check_accuracy(title: str, calls: Calls, reference: Callable[[], object]) -> bool:
    """Print the error of each call against `reference`, and return whether all are below `MAX_RELATIVE_ERROR`.

    Each call runs three times, which compiles it and captures its graph.
    """

    def run_to_array(call: Callable[[], object]) -> np.ndarray:
        result = call()
        return result.cpu().numpy() if isinstance(result, Tensor) else np.array(result)

    expected = run_to_array(reference)
    results = {name: [run_to_array(call) for _ in range(3)][-1] for name, call in calls.items()}
    errors = {name: np.linalg.norm(actual - expected) / np.linalg.norm(expected) for name, actual in results.items()}
    print(f"{title} errors: " + ", ".join(f"{name} {error:.1e}" for name, error in errors.items()), flush=True)
    return all(error < MAX_RELATIVE_ERROR for error in errors.values())


def report_times(title: str, calls: Calls, series_count: int, flops: float, peak_flops: float) -> None:
    times = time_on_gpu(calls)
    seconds = times.pop("t2sfast")
    print(
        f"{title}: {seconds * 1e3:.3f} ms, {min(times.values()) / seconds:.2f}x the fastest baseline, "
        f"{series_count / seconds:,.0f} series/s, "
        f"{flops / seconds / peak_flops:.1%} of {peak_flops / 1e12:.0f} TFLOP/s; "
        + ", ".join(f"{name} {time * 1e3:.3f} ms" for name, time in times.items()),
        flush=True,
    )


def main(configuration: str, series_count: int, device: str = "cuda") -> bool:
    """The weights are random: they run as fast as trained weights, and every layer affects the accuracy check."""
    title = f"{configuration} x{series_count}"
    with enter_setup_phase():
        config = {"bundled": load_model(BUNDLED_DIRECTORY).config, "paper": PAPER_CONFIG}[configuration]
        model = create_random_model(config).requires_grad_(False).to(device)
        generators, reference = build_implementations(model), build_dense_generator(model, "fp32")
        # Count the FLOPs of one series only, because `count_flops` materializes the attention matrices.
        sampler_flops, generate_flops = (
            series_count * count_flops(build_call(reference, 1))
            for build_call in (build_sampler_call, build_generate_call)
        )
        generate_calls = {name: build_generate_call(generator, series_count) for name, generator in generators.items()}
        is_accurate = check_accuracy(f"{title} generate", generate_calls, build_generate_call(reference, series_count))
        with torch.inference_mode():
            sampler_calls: Calls = {
                name: build_sampler_call(generator, series_count) for name, generator in generators.items()
            }
            is_accurate &= check_accuracy(
                f"{title} sampler", sampler_calls, build_sampler_call(reference, series_count)
            )
            sampler_replays = {
                name: call if name == "eager" else capture_graph(call) for name, call in sampler_calls.items()
            }
    peak_flops = measure_matmul_flops()
    with torch.inference_mode():
        report_times(f"{title} sampler", sampler_replays, series_count, sampler_flops, peak_flops)
    report_times(f"{title} generate", generate_calls, series_count, generate_flops, peak_flops)
    return is_accurate


if __name__ == "__main__":
    is_accurate = main(sys.argv[1], int(sys.argv[2]))
    sys.exit(0 if is_accurate else f"an implementation's relative error against fp32 exceeds {MAX_RELATIVE_ERROR}")
