"""Hyperparameters of the pretrained forecaster, and the sizes of its inputs. This module does not import PyTorch."""

from dataclasses import dataclass

QUANTILE_LEVELS = (0.005, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.975, 0.995)
RECENT_LENGTH, PATCH_LENGTH, BLOCK_COUNT, STATISTIC_COUNT = 64, 16, 16, 44
# The step features, in order: baseline forecasts, additive adjustments, log error scales, and other features. These are
# the decoder's inputs. The history's own quantiles follow, and only enter the output.
FORECAST_COUNT, ADJUSTMENT_COUNT, SCALE_COUNT, OTHER_COUNT = 50, 40, 14, 24
DECODER_INPUT_COUNT = FORECAST_COUNT + ADJUSTMENT_COUNT + SCALE_COUNT + OTHER_COUNT
STEP_FEATURE_COUNT = DECODER_INPUT_COUNT + len(QUANTILE_LEVELS)
TILE_LENGTH, PATH_FEATURE_COUNT = 48, 8  # the denoiser's length is a multiple of TILE_LENGTH


@dataclass(frozen=True)
class NetworkConfig:
    """The field names are the keys of `network` in a saved forecaster's `config.json`."""

    width: int = 96
    heads: int = 3
    encoder_depth: int = 1  # transformer blocks over the history's patches
    decoder_depth: int = 2  # pairs of AdaLN MLP sublayers, applied to each forecast step
    channels: int = 16  # U-Net channels at the finer level
    solver_steps: int = 6  # midpoint steps of the flow
