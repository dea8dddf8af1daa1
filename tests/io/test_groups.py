import pytest

from mdcscreen.errors import InputError
from mdcscreen.io.groups import read_groups


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("sets.gmt", "a set\tabout\tx\t007\t\n\nb\t\tx\n"),
        ("sets.csv", "Column,Group\nx,a set\nx,b\ny,\n007,a set\n"),
    ],
)
def test_groups_may_overlap_and_keep_their_spelling(write_file, name, content):
    assert read_groups(write_file(content, name)) == {"a set": ["x", "007"], "b": ["x"]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("sets.gmt", "a about x y\n", "line 1 needs"),
        ("sets.gmt", "", "no groups"),
        ("sets.csv", "set,gene\na,x\n", "fields 'group' and 'column'"),
    ],
)
def test_invalid_group_files_are_rejected(write_file, name, content, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_groups(write_file(content, name))
