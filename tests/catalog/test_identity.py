"""Stores hold these hashes. A change that moves one ends promotions and hides evidence."""

import msgspec

from abgate.catalog.identity import first_promotion_basis, sent_by
from abgate.config.settings import Variant
from abgate.loading import load_catalog
from abgate.traffic.rulings import basis
from tests.harness import make_config


def catalog(**treatment):
    config = make_config(
        "http://127.0.0.1:9/v1", test={"online_scores": {"kind": {"scorer": "contains", "expected": "x"}}}
    )
    config["ai"]["experiments"]["ab_tests"]["tone"]["variants"][1] |= {"params": {"seed": 1}, **treatment}
    return load_catalog(config)


def test_the_hashes_keep_the_values_that_stores_hold():
    found = catalog()
    test = found.test("tone")
    treatment = test.variant("treatment")

    assert (test.revision, test.content_hash, treatment.content_hash) == (
        "edbd0e22c4eecdad",
        "e9af8e473706d710",
        "32bdb120199c107e",
    )
    assert found.online_scores["tone"]["kind"].revision == "0192d97ccf85093b"
    assert basis(treatment) == "6f83ef9610a3dd98"
    assert first_promotion_basis(treatment.content_hash, test.spec.variants) == "100ae6d335426032"


def test_a_new_optional_field_on_a_variant_moves_no_hash():
    class Later(Variant, frozen=True):
        colour: str | None = None

    variant = catalog().test("tone").control.spec
    later = Later(**msgspec.structs.asdict(variant))

    assert sent_by(later, None, "model") == sent_by(variant, None, "model")
    assert first_promotion_basis("sends", [later]) == first_promotion_basis("sends", [variant])


def test_reworded_tools_are_part_of_what_a_variant_sends():
    revisions = {
        catalog(tools=tools).test("tone").revision
        for tools in ({}, {"find": {"description": "A."}}, {"find": {"description": "B."}})
    }

    assert len(revisions) == 3
