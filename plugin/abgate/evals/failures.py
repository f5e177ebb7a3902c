"""When a run gives up: its calls or its scores keep failing, and each further case would be wasted."""

from collections import defaultdict
from itertools import count, takewhile

from abgate.errors import InputError
from abgate.models.calls import ModelError

MAX_IN_A_ROW = 20


class Failures:
    """Its methods raise InputError to stop the run."""

    def __init__(self) -> None:
        self._answering: set[str] = set()
        self._failed: defaultdict[str, set[int]] = defaultdict(set)

    def answered(self, model: str) -> None:
        self._answering.add(model)

    def check_access(self, model: str, error: ModelError) -> None:
        """A wrong key or model would fail every case. Gemini reports a wrong key with 400."""
        wrong_key = error.status == 401 or (error.status == 400 and "api key" in str(error).lower())
        if wrong_key or (model not in self._answering and error.status in (402, 403, 404)):
            raise InputError(f"{model}: {error}")

    def failed(self, source: str, case_index: int, error: Exception) -> None:
        """Consecutive failures are counted in dataset order, since failures return sooner than answers."""
        failed = self._failed[source]
        failed.add(case_index)
        before = sum(1 for _ in takewhile(failed.__contains__, count(case_index, -1)))
        after = sum(1 for _ in takewhile(failed.__contains__, count(case_index + 1)))
        if before + after >= MAX_IN_A_ROW:
            raise InputError(f"{source} erred on {MAX_IN_A_ROW} cases in a row: {error}")
