from gpuprof.corpus.read import read_recordings
from gpuprof.models.dataset import Dataset


def test_words_are_ranges_and_numbers_are_exact_also_where_labels_replace_them(tmp_path):
    manifest, labels = tmp_path / "list.csv", tmp_path / "labels.csv"
    manifest.write_text("path,age\na.wav,Twenties\nb.wav,25\nc.wav,teens\nd.wav,60s\ne.wav,\n")
    labels.write_text("file,age\na.wav,23\nb.wav,thirties\n")
    assert Dataset.of(read_recordings(manifest)).spans("age").tolist() == [10, 0, 6, 10, 0]
    relabelled = Dataset.of(read_recordings(manifest, labels))
    assert relabelled.spans("age").tolist() == [0, 10, 6, 10, 0]
    assert not relabelled.spans("height").any()
