"""pyannote's segmentation 3.0, which tells up to three voices apart within ten seconds."""

from sayso_backend.models import Family

FAMILY = Family(__name__, "pyannote-segmentation", ("diarization",), "verified")

SINC_STRIDE = 10
SINC_TAPS = 32  # of a stride each: the filters' 251 samples, and zeros up to a row that multiplies fast
