"""CAM++, which turns a few seconds of speech into a vector that tells its speaker."""

from sayso_backend.models import Family

FAMILY = Family(__name__, "campplus", (), "verified")

# Of each dense block: its layers, and their dilation.
BLOCKS = ((12, 1), (24, 2), (16, 2))
# Of each residual block in the front, along frequency.
STRIDES = (2, 1, 2, 1)
FIRST_TAPS = 16  # the first convolution's nine, and zeros up to a row that multiplies fast
