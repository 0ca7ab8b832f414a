"""The two networks of the pretrained forecaster."""

from torch import nn

from t2sfast.models.forecast.config import NetworkConfig
from t2sfast.models.forecast.path_denoiser import PathDenoiser
from t2sfast.models.forecast.quantile_network import QuantileNetwork


class ForecastModel(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config, self.quantile_network, self.denoiser = config, QuantileNetwork(config), PathDenoiser(config)
