import numpy as np

from gpuprof.benchmarks import voices


def test_the_truth_of_a_made_conversation_follows_its_samples():
    def speaker(gender, level):
        return voices.Speaker(gender, [np.full(160_000, level, np.float32)] * 2)

    made = [*voices.talks([speaker("female", 1), speaker("male", 2)], np.random.default_rng(0))]
    assert {talk.kind for talk in made} == {"one person", "mixed"}
    for talk in made:
        heard = np.where(talk.samples[80::160] == 1, "female", "male")
        assert (np.array(talk.genders)[talk.truth] == heard).all()
