"""The hashes that a promotion or a pause depends on, and whether they still match a catalog."""

from collections import Counter

from abgate.catalog.identity import first_promotion_basis
from abgate.catalog.resolved import Catalog, ResolvedTest, ResolvedVariant
from abgate.fingerprint import fingerprint
from abgate.store.state import Ruling


def basis(variant: ResolvedVariant) -> str:
    return fingerprint(variant.content_hash, None)


def rivals(test: ResolvedTest, promoted: str) -> list[str]:
    return [each.content_hash for each in test.variants if each.spec.weight and each.name != promoted]


def why_promotion_ends(catalog: Catalog, promotion: Ruling) -> str | None:
    """None while it is valid. Changing weights, or removing or renaming a loser, does not end it."""
    variant = _variant_of(catalog, promotion)
    if variant is None:
        return _gone(catalog, promotion)
    test = catalog.tests[promotion.experiment]
    if promotion.rivals is None:
        is_unchanged = promotion.basis == first_promotion_basis(variant.content_hash, test.spec.variants)
        return None if is_unchanged else "the test's variants changed"
    if promotion.basis != basis(variant):
        return "what it sends changed"
    new = Counter(rivals(test, variant.name)) - Counter(promotion.rivals)
    newcomers = [each.name for each in test.variants if each.content_hash in new and each is not variant]
    return f"something new has a weight ({newcomers[-1]})" if newcomers else None


def why_pause_ends(catalog: Catalog, pause: Ruling) -> str | None:
    """None while it holds."""
    variant = _variant_of(catalog, pause)
    if variant is None:
        return _gone(catalog, pause)
    if variant is catalog.tests[pause.experiment].control:
        return "it is now the control"
    return None if pause.basis == basis(variant) else "what it sends changed"


def _variant_of(catalog: Catalog, ruling: Ruling) -> ResolvedVariant | None:
    test = catalog.tests.get(ruling.experiment)
    return next((each for each in test.variants if each.name == ruling.variant), None) if test else None


def _gone(catalog: Catalog, ruling: Ruling) -> str:
    return "the variant is gone" if ruling.experiment in catalog.tests else "the test is gone"
