"""Whatever text is stored, the effective config gives it back as it is."""

from hypothesis import given, settings
from hypothesis import strategies as st

from abgate.catalog.export import effective_tree
from abgate.catalog.stored import Stored, StoredTest, StoredVersion
from abgate.config.document import dump_document, read_document
from abgate.config.settings import AbTest, Variant
from abgate.loading import load_catalog
from tests.harness import make_config, write_config

YAML_WORDS = ["no", "Null", "~", "1e3", "0x1F", "1:30", "<<", "${HOME}", "- a", "a: b", "#", "*x", "---", "|"]
SPACES = [" ", "\n", "\r\n", "\t", "\x85", "\u2028", "\xa0", "\ufeff"]
texts = st.lists(st.sampled_from([*YAML_WORDS, *SPACES]) | st.text(max_size=4), max_size=6).map("".join)
names = texts.filter(lambda text: text and text.isprintable())
numbers = st.integers(-(10**9), 10**9) | st.floats(-1e30, 1e30).map(lambda number: round(number, 30))
params = st.dictionaries(names, texts | numbers | st.booleans() | st.none() | st.lists(texts), max_size=3)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(name=names, system=texts.filter(str.strip), variables=st.dictionaries(names, texts), params=params)
def test_the_effective_config_loads_as_the_same_catalog(tmp_path_factory, name, system, variables, params):
    path = write_config(tmp_path_factory.getbasetemp() / "export.yaml", make_config("http://127.0.0.1:9/v1"))
    variants = (
        Variant(name="control", model="helper", weight=1),
        Variant(name=name, model="helper", prompt=f"greeting/{name}", weight=0.1, params=params),
    )
    version = StoredVersion("greeting", name, system, variables, author="ann", reason="")
    test = StoredTest(name, "helper", AbTest(variants=variants), author="ann", reason="")
    stored = Stored((version,), {name: test})
    running = load_catalog(path, stored=stored)

    path.write_text(dump_document(effective_tree(running, read_document(path)[0])), "utf-8")
    committed = load_catalog(path, stored=stored)

    assert not committed.unsupported and not committed.merged.contradicted
    assert committed.test(name).stored is None
    assert committed.test(name).revision == running.test(name).revision
