import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mdcscreen.errors import InputError
from mdcscreen.io import read

SERIES = """!Series_title|"A trial"

!Sample_geo_accession|"GSM1"|"GSM2"|"GSM3"
!Sample_characteristics_ch1|"age: 58"|"tissue: lung"|"age: 46"
!Sample_characteristics_ch1|"tissue: skin"|""|"tissue: lung"
!series_matrix_table_begin
"ID_REF"|"GSM1"|"GSM2"|"GSM3"
"10_at"|1.5|null|3
"11_at"|4|5|
!series_matrix_table_end
""".replace("|", "\t")
NAME = "GSE1_series_matrix.txt"


def test_characteristics_are_grouped_by_name(write_file, read_source):
    data = read(write_file(SERIES, NAME))
    assert (data.names, data.sample_ids) == (["10_at", "11_at"], ["GSM1", "GSM2", "GSM3"])
    assert_array_equal(read_source(data.source).T, [[1.5, np.nan, 3], [4, 5, np.nan]])
    assert_array_equal(data.variable("age"), [58, np.nan, 46])
    assert data.variable("tissue").tolist() == ["skin", "lung", "lung"]


def test_series_truncated_at_any_offset_is_rejected(write_file):
    for length in range(0, len(SERIES) - 1, 3):
        with pytest.raises(InputError, match="truncated"):
            read(write_file(SERIES[:length], NAME))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("age: 46", "age: old", "sample GSM3: 'old' in 'age'"),
        ("\t5\t", "\tx\t", "line 9, under 'GSM2'"),
        ('accession\t"GSM1"', 'accession\t"GSM9"', "does not match the table"),
        ("\n\n", '\n!Sample_data_row_count\t"0"\t"0"\t"0"\n', "supplementary files"),
    ],
)
def test_invalid_series_is_rejected(write_file, old, new, message):
    with pytest.raises(InputError, match=message):
        read(write_file(SERIES.replace(old, new), NAME)).variable("age")


def test_unused_invalid_characteristic_does_not_raise(write_file):
    data = read(write_file(SERIES.replace("age: 46", "age: old"), NAME))
    assert data.variable("tissue").tolist() == ["skin", "lung", "lung"]
