"""Power spectra of tapered windows read straight from the signal, or sums over them."""

from numpy import float32, uint64

from gpuprof.kernels.fft import real_pair, transform
from gpuprof.kernels.lanes import Array, Body, Scratch, Value, fetch, stow
from gpuprof.kernels.launcher import kernel

POWER, BANDS, LAGS = range(3)
LARGEST = 4096
ROOM = LARGEST + 1


@kernel(registers=1, grain=512, cpu_only=True)
def spectra(scratch: Scratch) -> Body:
    """One item a frame.

    Args of the body:
        starts: where each window begins in `signal`. With an emphasis, it is one sample longer.
        centring: 1 to take the mean away, or 0.
        turns, places: from `fft.py`, for half as many points as the transform has samples.
        wanted: the first bins of `POWER`, the first `LAGS` of the circular autocorrelation, or
            `BANDS`, which are sums of bins.
        spans: for each band, its first bin and the first of its `weights`; then their count.
        results: out, `count` values for each frame, end to end.
    """

    def body(
        frame: Value,
        signal: Array,
        starts: Array,
        taper: Array,
        emphasis: Value,
        centring: Value,
        turns: Array,
        places: Array,
        wanted: Value,
        spans: Array,
        weights: Array,
        count: Value,
        results: Array,
    ) -> None:
        z, power, length = scratch(ROOM, float32), scratch(ROOM, float32), len(taper)
        points = len(places) - 1
        size = 2 * points
        fetch(signal, starts[frame], length + (emphasis != 0), z)
        total = zero = z[0] - z[0]
        if emphasis != 0:
            for n in range(length):
                z[n] = z[n + 1] - emphasis * z[n]
        if centring != 0:
            others = zero  # Two sums, so that neither waits for itself.
            for n in range(0, length - 1, 2):
                total, others = total + z[n], others + z[n + 1]
            total = (total + others + z[length - 1] * float32(length % 2)) / float32(length)
        for n in range(length):
            z[n] = (z[n] - total) * taper[uint64(n)]
        for n in range(length, size):
            z[n] = zero
        transform(z, points, turns)
        for k in range(points // 2 + 1):
            a, b, c, d = real_pair(z, k, points, turns, places)
            power[k] = float32(0.25) * (a * a + b * b)
            power[points - k] = float32(0.25) * (c * c + d * d)

        if wanted == BANDS:
            for band in range(count):
                total, shift = zero, spans[band, 0] - spans[band, 1]
                for at in range(spans[band, 1], spans[band + 1, 1]):
                    total += power[at + shift] * weights[uint64(at)]
                z[band] = total
            stow(z, count, results, frame * count)
            return
        if wanted == LAGS:
            for k in range(points + 1):
                z[k] = z[size - k] = power[k]
            transform(z, points, turns)
            for k in range(count):
                power[k] = real_pair(z, k, points, turns, places)[0] * (
                    float32(0.5) / float32(size)
                )
        stow(power, count, results, frame * count)

    return body
