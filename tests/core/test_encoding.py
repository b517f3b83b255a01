from hypothesis import example, given
from hypothesis import strategies as st

from comppow.core.encoding import text_of

NAMES = st.text(st.characters(categories=["L", "N"]), min_size=1, max_size=8)


def table(name):
    return f"time_s,host,power_w\n0,{name},100\n1,{name},100\n"


@given(NAMES, st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
@example("nœud²", "utf-8")
@example("Zoë节点", "utf-8")
def test_unicode_is_read_whole_however_odd_its_names_look(name, encoding):
    assert text_of(table(name).encode(encoding)) == table(name)


@given(st.text("éüœ°²€µx", min_size=1, max_size=8))
def test_windows_text_is_read_whole(name):
    assert text_of(table(f"n{'-'.join(name)}").encode("cp1252")) == table(f"n{'-'.join(name)}")
