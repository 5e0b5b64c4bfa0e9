"""Roots of stable real polynomials, as their quadratic factors q = z² + uz + v.

This is Aberth's iteration carried out modulo q, where every quantity is a line `slope·z +
intercept` with real coefficients. So a conjugate pair costs one update, it can split into two real
roots, and those come out exactly real. With p the polynomial, S the sum of q'/q over the other
factors and δ the correction to q, each update solves (p' - pS)δ - pδ' = pq'.
"""

import math

import numpy as np
from numpy import float32

from gpuprof.kernels.lanes import Array, Body, Scratch, Value, any_lane, cast, where
from gpuprof.kernels.launcher import device_function, kernel
from gpuprof.kernels.levinson import MAX_ORDER

MAX_FACTORS = MAX_ORDER // 2
FIRST_SWEEPS = 9
LATER_SWEEPS = 7
STEP_LIMIT = 24.0
"""Over the order: about four times the spacing of the roots."""
LATER_STEP_LIMIT = 1.0
"""The last few factors may have to cross the circle."""
OVERSHOOT = 7.0
"""Over the order: how far a guess may leave the unit circle."""
VIETA_SLACK = 30.0
"""Times the tolerance."""
REAL_KEY = -2.0
"""Sorts after every cosine."""


@device_function
def _evaluate(a: Array, degree: int, u: Value, v: Value, one: Value) -> tuple[Value, ...]:
    """The polynomial and its derivative modulo q."""
    before, last = one, a[0] - u
    quotient_before, quotient_last = one - one, one - one
    for k in range(1, degree - 1):
        quotient_before, quotient_last = (
            quotient_last,
            (before - v * quotient_before) - u * quotient_last,
        )
        before, last = last, (a[k] - v * before) - u * last
    # With p = q·Q + r, the derivative is q'·Q + r' modulo q.
    slope, intercept = quotient_last, before - v * quotient_before
    return (
        last,
        a[degree - 1] - v * before,
        intercept + intercept - slope * u,
        intercept * u - (slope + slope) * v + last,
    )


@device_function
def _repulsion(us: Array, vs: Array, factors: int, i: int, one: Value) -> tuple[Value, Value]:
    """S modulo factor i. Dividing by a line is multiplying by its conjugate over its norm."""
    u, v = us[i], vs[i]
    slope = intercept = one - one
    for other in range(factors):
        if other != i:
            c, d = us[other] - u, vs[other] - v
            conjugate, scaled = d - c * u, c * v
            weight = one / (d * conjugate + c * scaled)
            slope += weight * (d + d - us[other] * c)
            intercept += weight * (us[other] * conjugate + (scaled + scaled))
    return slope, intercept


@device_function
def _correction(
    a: Array, us: Array, vs: Array, factors: int, i: int, one: Value
) -> tuple[Value, Value]:
    """What to add to u and v of factor i."""
    u, v = us[i], vs[i]
    p1, p0, g1, g0 = _evaluate(a, 2 * factors, u, v, one)
    s1, s0 = _repulsion(us, vs, factors, i, one)
    g1, g0 = g1 - p1 * (s0 - s1 * u) - p0 * s1, g0 - p0 * s0 + p1 * s1 * v
    r1, r0 = p0 + p0 - p1 * u, p0 * u - (p1 + p1) * v
    upper, lower = g0 - g1 * u - p1, g1 * v + p0
    determinant = upper * g0 + g1 * lower
    return (r1 * g0 - g1 * r0) / determinant, (upper * r0 + lower * r1) / determinant


@device_function
def _move(
    u: Value, v: Value, du: Value, dv: Value, limit: Value, farthest: Value, tiny: Value, one: Value
) -> tuple[Value, Value, Value]:
    """The corrected factor, and how far its roots were asked to move."""
    half, zero = one / (one + one), one - one
    gap, middle = abs(half * half * u * u - v), dv - half * du * u
    step = half * math.sqrt((middle * middle + du * du * gap) / (gap + tiny))
    damping = min(one, limit / step)
    u, v = u + damping * du, v + damping * dv
    # Far outside the unit circle high powers swamp the correction, so reflect the roots back in.
    spread = half * half * u * u - v
    split = spread > zero
    radius = math.sqrt(abs(where(split, spread, v))) + where(split, half * abs(u), zero)
    shrink = where(radius > farthest, one / (radius * radius), one)
    return u * shrink, v * shrink * shrink, step


@device_function
def _swap(values: Array, j: int, swap: Value) -> None:
    low, high = values[j - 1], values[j]
    values[j - 1], values[j] = where(swap, high, low), where(swap, low, high)


@device_function
def _sort(keys: Array, reals: Array, imaginaries: Array, count: int) -> None:
    """By descending key. Insertion suits a list that is nearly in order."""
    for i in range(1, count):
        for j in range(i, 0, -1):
            swap = keys[j] > keys[j - 1]
            if not any_lane(swap):
                break
            _swap(keys, j, swap)
            _swap(reals, j, swap)
            _swap(imaginaries, j, swap)


@kernel(registers=2, grain=256)
def roots(scratch: Scratch, precision: str, factored: bool) -> Body:
    """One item a polynomial. Those already solved are kept, so a second launch can retry the rest.

    A factor is frozen once it converges, so no result depends on the other lanes.

    Args of the body:
        coefficients: a1 to ap, float64, shape (frames, order).
        guesses: first u and v, shape (attempts, 2, factors, 2). The second axis is for an even
            and an odd count of positive real roots, which the sign of ap tells.
        tolerance: the step of a root that freezes its factor.
        solved: in and out, uint8, shape (frames,).
        poles: in and out, float32, shape (frames, factors, 2): the real and imaginary parts of
            the roots above the real axis by ascending angle, then NaN; all NaN if not solved.
            If `factored`, each factor's u and v instead, in no order.
    """
    real = np.dtype(precision).type

    def body(
        frame: Value,
        coefficients: Array,
        guesses: Array,
        tolerance: Value,
        solved: Array,
        poles: Array,
    ) -> None:
        kept = solved[frame] != 0
        wanted = where(kept, False, coefficients[frame, 0] == coefficients[frame, 0])
        if not any_lane(wanted):
            return
        order, factors = coefficients.shape[1], poles.shape[1]
        a, steps = scratch(MAX_ORDER, real), scratch(MAX_FACTORS, real)
        us, vs = scratch(MAX_FACTORS, real), scratch(MAX_FACTORS, real)
        zero = where(wanted, real(0), real(0))
        one, limit = zero + real(1), real(STEP_LIMIT) / (real(order) + real(STEP_LIMIT))
        farthest = real(1) + real(OVERSHOOT) / real(order)
        a[2 * factors - 1] = zero  # An odd order gains a root at zero.
        for k in range(order):
            a[k] = cast(coefficients[frame, k], real)
        odd = a[2 * factors - 1] <= zero
        for i in range(factors):
            us[i], vs[i], steps[i] = zero, zero, where(wanted, one, zero)

        moving = wanted
        for attempt in range(guesses.shape[0]):
            for i in range(factors):
                # Two real roots in different factors can never become the pair that is missing.
                stuck = where(us[i] * us[i] < real(4) * vs[i], False, steps[i] > tolerance)
                u = where(odd, guesses[attempt, 1, i, 0], guesses[attempt, 0, i, 0])
                v = where(odd, guesses[attempt, 1, i, 1], guesses[attempt, 0, i, 1])
                us[i], vs[i] = where(stuck, u, us[i]), where(stuck, v, vs[i])
            for _ in range(LATER_SWEEPS if attempt else FIRST_SWEEPS):
                moving = zero > zero
                for i in range(factors):
                    active = steps[i] > tolerance
                    if any_lane(active):
                        du, dv = _correction(a, us, vs, factors, i, one)
                        u, v, step = _move(us[i], vs[i], du, dv, limit, farthest, tolerance, one)
                        active = active & (step < real(math.inf))
                        us[i], vs[i] = where(active, u, us[i]), where(active, v, vs[i])
                        steps[i] = where(active, step, steps[i])
                        moving = moving | (steps[i] > tolerance)
                if not any_lane(moving):
                    break
            if not any_lane(moving):
                break
            limit = real(LATER_STEP_LIMIT)

        # Two factors on one root would also stop moving, but the roots' sum would be wrong.
        excess = a[0]
        for i in range(factors):
            excess -= us[i]
        found = where(moving, False, wanted & (abs(excess) < real(VIETA_SLACK) * tolerance))
        solved[frame] = where(kept | found, 1, 0)
        if factored:
            for i in range(factors):
                poles[frame, i, 0] = where(found, us[i], poles[frame, i, 0])
                poles[frame, i, 1] = where(found, vs[i], poles[frame, i, 1])
            return
        for i in range(factors):
            x = real(-0.5) * us[i]
            square = vs[i] - x * x
            paired = found & (square > zero)
            steps[i] = where(paired, x / math.sqrt(abs(vs[i])), real(REAL_KEY))
            us[i] = where(paired, x, real(math.nan))
            vs[i] = where(paired, math.sqrt(abs(square)), real(math.nan))
        _sort(steps, us, vs, factors)
        for i in range(factors):
            poles[frame, i, 0] = where(kept, poles[frame, i, 0], cast(us[i], float32))
            poles[frame, i, 1] = where(kept, poles[frame, i, 1], cast(vs[i], float32))

    return body
