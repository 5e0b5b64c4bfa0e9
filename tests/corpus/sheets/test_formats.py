import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gpuprof.corpus.sheets.formats import read_text

NAMES = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=12)
WESTERN = st.sampled_from(
    ["Zoë", "José", "Müller", "didn\u2019t", "Åsa Öst", "5 €", "Ça", "Ñandú", "É"]
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "m.csv"

    def read(names, encoding):
        text = "path,speaker\n" + "".join(f"a.wav,{name}\n" for name in names)
        path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
        assert read_text(str(path)) == text

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@settings(max_examples=300)
@given(st.lists(NAMES | WESTERN, max_size=5))
@example(["Zoë"])
def test_unicode_reads_as_it_was_written(read, encoding, names):
    read(names, encoding)


@settings(max_examples=200)
@given(st.lists(WESTERN, max_size=5))
def test_excels_windows_text_reads_as_it_was_written(read, names):
    read(names, "cp1252")
