"""Units for signatures, and the analysis grid that every track shares."""

type Hertz = float
type Seconds = float
type Decibels = float
type Samples = int

ANY_PITCH: tuple[Hertz, Hertz] = (0.0, float("inf"))
SAMPLE_RATE = 16_000
HOP: Samples = 160
FRAME_RATE = SAMPLE_RATE // HOP
SIDE_RATE = 20
"""How often in a second it is noted which channel stands out."""
BRIEF: Seconds = 0.5
"""A shorter segment is measured with `CONTEXT_FRAMES` either side of it."""
CONTEXT_FRAMES = 30
