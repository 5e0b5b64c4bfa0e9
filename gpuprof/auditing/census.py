"""Who is in a corpus: speakers and hours by gender and age band, as sums of probabilities."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.auditing.measuring import AGE_BANDS, MAIN, OTHERS, VOICE_WIDTH, unpacked
from gpuprof.corpus.sheets.sheet import mask
from gpuprof.models.calibration.earlier import DEVIATIONS
from gpuprof.models.calibration.weights import TraitRows, pooled
from gpuprof.models.dataset import GENDERS
from gpuprof.models.model import EVIDENCE, Model
from gpuprof.output.pooling import speaker_numbers
from gpuprof.scoring.metrics import Json

SHARED_ERROR = 0.02
"""The correlation between the errors for two speakers of one corpus. It never averages out."""
MOST_GROUPS = 50
REST, BLANK = "(all others)", "(not given)"


@dataclass
class Census:
    """Voice n is the main one of row n, and further voices follow. Each of those is a speaker.

    Attributes:
        rows, speakers, hours: for each voice; no hours where its row is not `ok`.
        own_female: for each row, the probability by that row alone.
        female, bands: for each speaker, the probabilities by all their speech.
        given_female, given_bands: for each row, its label as 0 or 1 and as a band; else -1.
    """

    rows: np.ndarray
    speakers: np.ndarray
    hours: np.ndarray
    own_female: np.ndarray
    female: np.ndarray
    bands: np.ndarray
    given_female: np.ndarray
    given_bands: np.ndarray

    @classmethod
    def of(cls, measured: pa.Table, labels: pa.Table, model: Model) -> "Census":
        """The tables go row for row."""
        count, ok = len(measured), mask(pc.equal(measured["status"], "ok"))
        further = pc.binary_length(measured[OTHERS]).to_numpy() // (4 * VOICE_WIDTH)
        rows = np.append(np.arange(count), np.repeat(np.arange(count), further))
        voices = np.vstack([unpacked(measured[n], np.float32, VOICE_WIDTH) for n in (MAIN, OTHERS)])
        named = speaker_numbers(labels)
        speakers = np.append(named, named.max() + 1 + np.arange(len(rows) - count))
        seconds = np.where(ok[rows], np.maximum(np.nan_to_num(voices[:, 0]), 0.01), 0)
        durations = measured["duration"].fill_null(0).to_numpy()
        hours = seconds * (durations / 3600 / np.bincount(rows, seconds).clip(min=0.01))[rows]
        female, *shares = (pooled(column, seconds, speakers) for column in voices[:, 1:].T)
        bands = np.stack(shares, 1)
        several = np.flatnonzero(ok & (np.bincount(named, ok) > 1)[named])
        if len(several) and "age" in model.system.traits:
            who, own = np.unique(named[several], return_inverse=True)
            bands[who] = _pooled_bands(measured, several, seconds[several], own, model)
        genders = pc.index_in(labels["gender"], pa.array(GENDERS)).fill_null(-1)
        ages = labels["age"].to_numpy() if "age" in labels.column_names else np.full(count, np.nan)
        given = np.where(np.isnan(ages), 0, np.searchsorted(AGE_BANDS, ages, "right")) - 1
        own_female = voices[:count, 1].copy()
        return cls(rows, speakers, hours, own_female, female, bands, genders.to_numpy(), given)

    def count(self, rows: np.ndarray | None = None) -> Json:
        """Of the rows where this mask holds, or of all."""
        voices = np.flatnonzero((self.hours > 0) & (True if rows is None else rows[self.rows]))
        people, own = np.unique(self.speakers[voices], return_inverse=True)
        hours = np.bincount(own, self.hours[voices], len(people))
        female, bands = self.female[people].astype(float), self.bands[people].astype(float)

        def labelled(given: np.ndarray) -> np.ndarray:
            """Each speaker's label; any one, where their rows differ."""
            found, is_main = np.full(len(people), -1), voices < len(given)
            np.maximum.at(found, own[is_main], given[voices[is_main]])
            return found

        genders, ages = labelled(self.given_female), labelled(self.given_bands)
        by_gender = [
            {"gender": name} | expected_counts(chances, hours, genders, number)
            for name, number, chances in (("female", 1, female), ("male", 0, 1 - female))
        ]
        by_age = [
            {"from": start, "to": end}
            | expected_counts(bands[:, band], hours, ages, band)
            | {"female_speakers": float(np.nansum(bands[:, band] * female))}
            | {"female_hours": float(np.nansum(bands[:, band] * female * hours))}
            for band, (start, end) in enumerate(zip(AGE_BANDS, (*AGE_BANDS[1:], None), strict=True))
        ]
        return {
            "speakers": len(people),
            "hours": float(hours.sum()),
            "genders": by_gender if np.isfinite(female).any() else [],
            "age_bands": by_age if np.isfinite(bands).any() else [],
        }

    def breakdown(self, column: pa.ChunkedArray) -> list[Json]:
        """A count for each of its values, those with most hours first."""
        encoded = column.cast(pa.string()).fill_null(BLANK).combine_chunks().dictionary_encode()
        groups = encoded.indices.to_numpy()
        order = np.argsort(-np.bincount(groups[self.rows], self.hours), kind="stable")
        shown = order[:MOST_GROUPS]
        names = encoded.dictionary.take(shown).to_pylist()
        counts = [{"value": n} | self.count(groups == g) for n, g in zip(names, shown, strict=True)]
        if len(order) > MOST_GROUPS:
            counts.append({"value": REST} | self.count(~np.isin(groups, shown)))
        return counts


def _pooled_bands(
    measured: pa.Table, rows: np.ndarray, seconds: np.ndarray, speakers: np.ndarray, model: Model
) -> np.ndarray:
    """A speaker's rows count as one long recording."""
    names = [name for name in measured.column_names if name.startswith(f"{EVIDENCE}age:")]
    evidence = np.stack([measured[name].to_numpy()[rows] for name in names], 1)
    said = TraitRows(measured["age"].to_numpy()[rows], evidence, seconds, speakers)
    return model.predictor.pooled_shares("age", said, AGE_BANDS[1:])


def expected_counts(chances: np.ndarray, hours: np.ndarray, labels: np.ndarray, label: int) -> Json:
    """Speakers and hours with their 90% intervals, and those of the speakers with this label."""
    found, chances = dict[str, float](), np.nan_to_num(chances).clip(0, 1)
    for name, weights in (("speakers", np.ones(len(hours))), ("hours", hours)):
        mean, deviations = weights @ chances, weights * np.sqrt(chances * (1 - chances))
        own, shared = deviations @ deviations, deviations.sum() ** 2
        reach = DEVIATIONS * np.sqrt((1 - SHARED_ERROR) * own + SHARED_ERROR * shared)
        low, high = np.clip([mean - reach, mean + reach], 0, weights.sum()).tolist()
        found |= {name: float(mean), f"{name}_low": low, f"{name}_high": high}
        if (labels >= 0).any():
            found[f"labelled_{name}"] = float(weights @ (labels == label))
    return found
