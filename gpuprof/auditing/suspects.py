"""Labels that the voice contradicts. Each check gives a doubt for each row: over 1 is suspect."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gpuprof.auditing.census import Census
from gpuprof.auditing.measuring import VOICEPRINT, unpacked
from gpuprof.corpus.people import people
from gpuprof.corpus.sheets.sheet import mask
from gpuprof.engine.analysis import SEVERAL_VOICES
from gpuprof.hearing.voices.network import DIMENSIONS

GENDER_CHANCE = 0.2
"""A label is suspect where the voice gives it less probability."""
CHILD_CHANCE = 0.75
"""Without an age label, a voice that is surer to be a child's has its gender left unchecked."""
AGE_CHANCE = 0.005
"""For the label's band and all beyond it."""
LEAST_RECORDINGS = 3
LEAST_SPEECH = 1.0
UNLIKE = 0.7
"""A recording's cosine with the rest of its speaker's, over what is usual for that speaker."""
ROWS_AT_ONCE = 1 << 16
TINY = 1e-9


def gender_doubt(census: Census) -> np.ndarray:
    """By all of a speaker's speech, for the rows whose own speech agrees."""
    labels = census.given_female
    speakers, heard = census.speakers[: len(labels)], census.hours[: len(labels)] > 0
    chance, own = (np.abs(1 - labels - p) for p in (census.female[speakers], census.own_female))
    sounds_young = census.bands[speakers, 0] > CHILD_CHANCE
    is_child = np.where(census.given_bands < 0, sounds_young, census.given_bands == 0)
    checked = heard & (labels >= 0) & ~is_child & (own < 0.5)
    return np.where(checked, GENDER_CHANCE / (chance + TINY), 0)


def age_doubt(census: Census) -> np.ndarray:
    labels = census.given_bands
    speakers, heard = census.speakers[: len(labels)], census.hours[: len(labels)] > 0
    up_to = census.bands.cumsum(1)[speakers, labels]
    chance = np.minimum(up_to, 1 - up_to + census.bands[speakers, labels]).clip(min=0)
    return np.nan_to_num(np.where(heard & (labels >= 0), AGE_CHANCE / (chance + TINY), 0))


def can_compare(corpus: pa.Table, rows: str) -> bool:
    """Whether `speaker_doubt` could check any row."""
    counts = people(corpus).drop_null().value_counts().field("counts").to_numpy()
    return counts.max(initial=0) >= (LEAST_RECORDINGS if rows == "recording" else 1)


def speaker_doubt(census: Census, measured: pa.Table, named: np.ndarray) -> np.ndarray:
    """For rows of one voice whose speaker is `named`, and has enough others to compare with."""
    speakers, doubt = census.speakers[: len(measured)], np.zeros(len(measured))
    long = mask(pc.greater_equal(measured["speech_duration"], LEAST_SPEECH))
    alone = ~mask(pc.match_substring(measured["flags"], SEVERAL_VOICES))
    usable = named & long & alone & (census.hours[: len(measured)] > 0)
    rows = np.flatnonzero(usable & (np.bincount(speakers, usable) >= LEAST_RECORDINGS)[speakers])
    if not len(rows):
        return doubt
    prints = unpacked(measured[VOICEPRINT], np.int8, DIMENSIONS)[rows].astype(np.float32)
    own = np.unique(speakers[rows], return_inverse=True)[1]
    members = sparse.csr_array((np.ones(len(rows), np.float32), (own, np.arange(len(rows)))))
    sums, cosines = members @ prints, np.zeros(len(rows))
    for start in range(0, len(rows), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        one, rest = prints[part], sums[own[part]] - prints[part]
        norms = np.linalg.norm(one, axis=1) * np.linalg.norm(rest, axis=1)
        cosines[part] = np.vecdot(one, rest) / (norms + TINY)
    counts = np.bincount(own)
    medians = cosines[np.lexsort((cosines, own))][np.cumsum(counts) - (counts + 1) // 2]
    doubt[rows] = (1 - cosines / medians[own].clip(min=TINY)) / (1 - UNLIKE)
    return doubt
