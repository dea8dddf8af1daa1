import pytest

import mdcscreen as ms


@pytest.mark.parametrize(
    ("spellings", "labels"),
    [
        ("north North north. south NORTH north", "north north north south north north"),
        ("M F m f M F", "M F M F M F"),
        ("café cafe\u0301 café ｔｅａ tea tea", "café café café tea tea tea"),
        ("TRUE true FALSE False TRUE TRUE", "True True False False True True"),
        ("AA Aa aa Aa AA BB", "AA Aa aa Aa AA BB"),
        ("A a A a a a", "A a A a a a"),
    ],
)
def test_spelling_variants_are_merged(tmp_path, spellings, labels):
    rows = (f"{label},{row / 7}" for row, label in enumerate(spellings.split() * 2))
    (tmp_path / "data.csv").write_text("\n".join(["kind,x", *rows]), "utf-8")
    data = ms.read(tmp_path / "data.csv")
    assert list(data.variable("kind")) == labels.split() * 2
    assert any("Took as one label" in note for note in data.notes) == (spellings != labels)
    verbatim = ms.read(tmp_path / "data.csv", categorical="kind")
    assert list(verbatim.variable("kind")) == spellings.split() * 2
