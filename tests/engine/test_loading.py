from pathlib import Path

import pytest
import torch

from gpuprof.conf.load import load_config
from gpuprof.engine.loading import open_extractor
from gpuprof.errors import UsageError
from gpuprof.evaluation.papers.kalluri import with_foreign_ubm
from gpuprof.models.model import Model
from tests.models.helpers import small_model
from tests.streams import fitted_extractor

WITHOUT_A_UBM = Path(__file__).parents[1] / "models" / "format-1" / "fusion"


def extractor(model, *overrides):
    return open_extractor(model, load_config(["device=cpu", *overrides]))


@pytest.mark.parametrize("model", [None, "classic", "best"])
def test_the_ubm_and_the_patches_are_those_of_the_first_release(model):
    learnt = extractor(model, "features.streams=[fstats,patches]").state_dict()
    sums = [
        float(learnt[n].double().sum())
        for n in ("fstats.ubm.means", "patches.dictionaries.1.atoms")
    ]
    assert sums == pytest.approx([-11542.248167, 75.422196])


def test_a_model_of_the_users_gives_its_own_ubm():
    model = Model(fitted_extractor(), small_model().predictor, {})
    found = extractor(model, "features=fstats")
    assert torch.equal(found.fstats.ubm.means, model.extractor.fstats.ubm.means)


@pytest.mark.parametrize("stream", ["fstats", "patches", "distilled"])
def test_a_model_of_the_users_that_lacks_the_stream_is_refused(stream):
    with pytest.raises(UsageError, match=f"has not learnt {stream}"):
        extractor(WITHOUT_A_UBM, f"features={stream}")


def test_an_experiment_names_the_setting_whose_model_has_no_ubm():
    with pytest.raises(UsageError, match=r"analyses\.ubm=.*fusion: .*not learnt fstats"):
        with_foreign_ubm(load_config(["device=cpu", f"analyses.ubm={WITHOUT_A_UBM}"]))


def test_the_shipped_ubm_has_one_size():
    with pytest.raises(UsageError, match="train a model"):
        extractor(None, "features=fstats", "features.fstats.components=8")
