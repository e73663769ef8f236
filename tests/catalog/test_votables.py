import numpy as np
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose

from nmf_core.catalog import select_stars
from nmf_core.errors import InputError

# As older services write them: a blank integer, and a name longer than its declared size.
VOTABLE = """<?xml version="1.0"?>
<VOTABLE version="1.1" xmlns="http://www.ivoa.net/xml/VOTable/v1.1"><RESOURCE>
<TABLE><FIELD name="other" datatype="int"/><DATA><TABLEDATA/></DATA></TABLE>
<TABLE nrows="2">
<FIELD name="star_id" datatype="char" arraysize="4"/>
<FIELD name="mg_h" datatype="float"/><FIELD name="e_mg_h" datatype="float"/>
<FIELD name="v_rad" datatype="int" unit="m/s"/>
<FIELD name="snr" datatype="short"><VALUES null="32767"/></FIELD>
<PARAM name="limit" datatype="short" value="1"><VALUES null="80"/></PARAM>
<DATA><TABLEDATA>
<TR><TD>HD 1001</TD><TD>0.1</TD><TD>0.02</TD><TD/><TD>80</TD></TR>
<TR><TD>HD 1002</TD><TD>0.2</TD><TD>0.02</TD><TD>1500</TD><TD>32767</TD></TR>
</TABLEDATA></DATA></TABLE>
<TABLE><FIELD name="x" datatype="int"/><DATA><TABLEDATA><TR><TD>1</TD></TR></TABLEDATA></DATA>
</TABLE><INFO name="QUERY_STATUS" value="OVERFLOW"/></RESOURCE></VOTABLE>
"""


def test_blanks_nulls_long_names_and_other_tables(save):
    sample = select_stars(save(VOTABLE, "a.vot"), cuts="none")
    assert list(sample.stars["star_id"]) == ["HD 1001", "HD 1002"]
    assert_allclose(sample.stars[["v_rad", "snr"]], [[np.nan, 80], [1.5, np.nan]])
    assert any("first of its 2 tables" in note for note in sample.notes)
    assert any("limit on rows" in note for note in sample.notes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (VOTABLE.replace("<TD/>", ""), "5 columns, but the row at line 11 has 4"),
        (VOTABLE.replace('nrows="2"', 'nrows="3"'), "2 rows, not 3"),
        (VOTABLE.replace("OVERFLOW", "ERROR"), "query failed"),
        (VOTABLE.replace("TR>", "XX>"), "no table with rows"),
        (VOTABLE[: VOTABLE.index("<TR><TD>HD 1002")], "truncated"),
    ],
    ids=["ragged", "count", "error", "empty", "cut"],
)
def test_damaged_votables_are_refused(save, text, cause):
    with pytest.raises(InputError, match=cause):
        select_stars(save(text, "a.vot"), cuts="none")


@pytest.mark.parametrize("serialisation", ["tabledata", "binary2"])
def test_an_array_where_a_number_belongs(giants, tmp_path, serialisation):
    table = Table.from_pandas(giants())
    table["age"] = np.ones((3, 4))
    table.write(tmp_path / "a.vot", format="votable", tabledata_format=serialisation)
    assert "column age holds" in select_stars(tmp_path / "a.vot").warnings[0]
