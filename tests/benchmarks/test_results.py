import pytest

from gpuprof.benchmarks.results import run, section
from gpuprof.scoring.wording import headline


@pytest.mark.corpus
def test_the_page_gives_the_measured_error_and_the_limit_of_sixteen_speakers(data, tmp_path):
    overrides = ["system.members=[formants]", "analyses.run=[duration]", "analyses.durations=[1]"]
    metrics = run(data / "timit-sample", tmp_path, [*overrides, "folds=2"])
    page = "\n".join(section("timit-sample", {"kalluri": metrics}))
    assert "160 recordings of 16 speakers. **16 speakers cannot confirm" in page
    assert f"| height (cm) | {headline(metrics['traits']['height'])['mae']:.2f} (" in page
    assert "\n| 1 s | " in page
