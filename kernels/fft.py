"""The fast Fourier transform within a kernel, of sizes that are powers of two.

With a frame in each SIMD lane it is a few times as quick as a library's, and a frame stays in the
cache from its samples to its result. A GPU has too little memory for each thread, and uses cuFFT.
"""

import numpy as np
from numpy import uint64

from gpuprof.kernels.lanes import Array, Value
from gpuprof.kernels.launcher import device_function


def turns(points: int) -> np.ndarray:
    """exp(-i pi k / points), once round the circle; real and imaginary parts take turns."""
    return np.exp(-1j * np.pi * np.arange(2 * points) / points).view(np.float64)


def places(points: int) -> np.ndarray:
    """Where `transform` leaves the real part of each frequency. The last is the first again."""
    bits = points.bit_length() - 1
    return np.array([2 * int(f"{k % points:0{bits}b}"[::-1], 2) for k in range(points + 1)])


@device_function
def _turned(z: Array, at: int, real: Value, imaginary: Value, turns: Array, turn: int) -> None:
    cosine, sine = turns[uint64(turn)], turns[uint64(turn + 1)]
    z[at], z[at + 1] = real * cosine - imaginary * sine, real * sine + imaginary * cosine


@device_function
def transform(z: Array, points: int, turns: Array) -> None:
    """In place, of complex numbers whose parts take turns: two halvings a pass."""
    span, pace = 2 * points, 2
    while span >= 8:
        quarter = span // 4
        for first in range(0, 2 * points, span):
            for offset in range(0, quarter, 2):
                a = first + offset
                b, c, d = a + quarter, a + 2 * quarter, a + 3 * quarter
                p, q, r, s = z[a] + z[c], z[a + 1] + z[c + 1], z[b] + z[d], z[b + 1] + z[d + 1]
                t, u, v, w = z[a] - z[c], z[a + 1] - z[c + 1], z[b] - z[d], z[b + 1] - z[d + 1]
                z[a], z[a + 1] = p + r, q + s
                _turned(z, b, p - r, q - s, turns, 2 * pace * offset)
                _turned(z, c, t + w, u - v, turns, pace * offset)
                _turned(z, d, t - w, u + v, turns, 3 * pace * offset)
        span, pace = quarter, 4 * pace
    if span == 4:
        for a in range(0, 2 * points, 4):
            p, q, r, s = z[a], z[a + 1], z[a + 2], z[a + 3]
            z[a], z[a + 1], z[a + 2], z[a + 3] = p + r, q + s, p - r, q - s


@device_function
def real_pair(z: Array, k: int, points: int, turns: Array, places: Array) -> tuple[Value, ...]:
    """Where real samples were transformed in pairs: twice their bins k and `points` - k.

    The second is conjugated.
    """
    one, other = places[uint64(k)], places[uint64(points - k)]
    even_real, even_imaginary = z[one] + z[other], z[one + 1] - z[other + 1]
    odd_real, odd_imaginary = z[one + 1] + z[other + 1], z[other] - z[one]
    cosine, sine = turns[uint64(2 * k)], turns[uint64(2 * k + 1)]
    real = odd_real * cosine - odd_imaginary * sine
    imaginary = odd_real * sine + odd_imaginary * cosine
    return (
        even_real + real,
        even_imaginary + imaginary,
        even_real - real,
        even_imaginary - imaginary,
    )
