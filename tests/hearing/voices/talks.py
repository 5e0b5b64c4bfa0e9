"""Synthetic speech to make conversations of."""

from gpuprof.dsp.synthesis import utterance

RATE = 16_000


def says(voice, seconds, seed=0):
    return utterance(voice, seconds, seed, snr=40).samples[: int(seconds * RATE)]
