"""The classes of the control variables. Their order is part of the model format.

A small network with few sampling steps cannot count to forty, or keep a phase over thousands of points. The caption
encoder therefore predicts distributions over the periodicity, chirp rate, event count and event region. One class of
each is sampled before the ODE is solved, and the denoiser receives the resulting phase and event positions as
per-point inputs. The denoiser still determines the waveform and the type of each event.
"""

# (start, stop) as fractions of the series length. The keys appear in the phrase files.
EVENT_REGIONS = {
    "anywhere": (0.04, 0.96),
    "start": (0.03, 0.12),
    "early": (0.1, 0.27),
    "quarter": (0.21, 0.29),
    "third": (0.29, 0.37),
    "middle": (0.44, 0.56),
    "twothirds": (0.63, 0.71),
    "threequarters": (0.71, 0.79),
    "late": (0.74, 0.9),
    "end": (0.88, 0.97),
    "half1": (0.1, 0.42),
    "half2": (0.58, 0.9),
    "inner": (0.25, 0.75),
}

UNIT_MULTIPLIERS = (1, 2, 4, 7, 12, 24, 30, 52, 60, 365)  # ratios between calendar units
CYCLE_COUNTS = (
    *(1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 5.5, 6, 6.5),
    *range(7, 33),
    *(36, 40, 48, 52, 60, 64, 72, 80, 90, 96, 100, 128, 168),
)
PERIODS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 30, 48, 52, 60, 96, 144, 168, 288, 365, 1440)

# (source, factor). The cycle count or period is `factor`, times the number in the caption for a "quoted" source.
PERIODICITIES: list[tuple[str, float]] = [
    ("none", 0),
    *(("cycles", count) for count in CYCLE_COUNTS),
    *(("period", period) for period in PERIODS),
    *(("quoted cycles", multiplier) for multiplier in UNIT_MULTIPLIERS),
    *(("quoted period", multiplier) for multiplier in UNIT_MULTIPLIERS),
]

CHIRP_RATES = (0.0, 0.7, -0.7)  # constant, increasing and decreasing frequency

# The classes of the event count are 0 to MAX_EVENTS, followed by the count parsed from the caption.
MAX_EVENTS = 24
PARSED_COUNT_INDEX = MAX_EVENTS + 1

CONTROL_CLASS_COUNTS = (len(PERIODICITIES), len(CHIRP_RATES), PARSED_COUNT_INDEX + 1, len(EVENT_REGIONS))
# Uniform random numbers per series: one per control variable, one for the phase and one per event.
UNIFORM_COUNT = len(CONTROL_CLASS_COUNTS) + 1 + MAX_EVENTS
SCALE_PRIOR_UNIFORM_COUNT = 3  # additional numbers in a fitted model: the mixture component, and a 2-D point in it
