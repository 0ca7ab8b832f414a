"""The classes of the texture model. Their order is part of its format. This module must not import PyTorch."""

from enum import IntEnum

BLOCK_LENGTH = 336  # points per network call: two weeks of hourly values
BEAT_LENGTH, R_PEAK_INDEX = 168, 64  # points per `HEARTBEAT` beat, and the index of the R peak in each


class TextureKind(IntEnum):
    """A residual or a profile that the texture model generates."""

    # Residuals: stationary, with mean 0 and a standard deviation of about 1, at any sampling interval.
    WHITE = 0
    GENERIC = 1
    ROAD = 2
    WEB = 3
    SERVER = 4
    LATENCY = 5
    LOAD = 6
    WIND = 7
    TEMPERATURE = 8
    CLOUD = 9
    SALES = 10
    RETURNS = 11
    # Profiles: hourly from Monday 00:00 local time, from about 0 (the usual minimum) to 1 (the usual maximum).
    ROAD_WEEK = 12
    WEB_WEEK = 13
    LOAD_WEEK = 14
    SOLAR_WEEK = 15
    TEMPERATURE_WEEK = 16
    # A profile of ECG beats, with baseline 0 and R peak 1.
    HEARTBEAT = 17


RESIDUAL_COUNT = int(TextureKind.ROAD_WEEK)  # the kinds below this value are residuals
