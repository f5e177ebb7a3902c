"""The Python API: a dataset in memory, and a function that is run on each of its rows."""

import inspect
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import partial, update_wrapper
from os import PathLike
from pathlib import Path
from typing import Any

from abgate.compare.results_file import results_path
from abgate.config.settings import Concurrency
from abgate.datasets.cells import as_cell
from abgate.datasets.rows import read_table, write_table
from abgate.errors import InputError
from abgate.evals.pool import for_each_concurrently
from abgate.files import back_up
from abgate.models.calls import ModelError
from abgate.models.retry import ModelTimeout, with_retries
from abgate.models.throttle import Throttle
from abgate.pacing import off_loop
from abgate.scoring.isolation import describe_error, in_thread, maybe_await
from abgate.scoring.protocol import MetricResult

Record = dict[str, Any]
Folder = str | PathLike[str]

_RETRIES = 3  # with `auto`, of a row that met an overloaded provider

log = logging.getLogger("abgate.evals")


class Dataset:
    """Rows in memory. `save` and `load` keep them in `datasets/<name>.csv` under `root_dir`."""

    def __init__(
        self,
        name: str,
        backend: str = "local/csv",
        *,
        root_dir: Folder = ".",
        data: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        if backend != "local/csv":
            raise InputError(f"the backend {backend!r} is not known; there is only 'local/csv'")
        self.name = name
        self.root_dir = Path(root_dir)
        self._rows = [dict(row) for row in data]

    @classmethod
    def load(cls, name: str, backend: str = "local/csv", *, root_dir: Folder = ".") -> "Dataset":
        rows = read_table(Path(root_dir, "datasets", f"{name}.csv"), ["id"]).rows()
        return cls(name, backend, root_dir=root_dir, data=(row for _, row in rows))

    def save(self) -> None:
        write_table(self.root_dir / "datasets" / f"{self.name}.csv", self._rows)

    def append(self, row: Mapping[str, Any]) -> None:
        self._rows.append(dict(row))

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Record]:
        return iter(self._rows)

    def __getitem__(self, index: int) -> Record:
        return self._rows[index]


class ExperimentResults(list[Record]):
    """An experiment's rows, in the dataset's order, and the file that they were written to."""

    def __init__(self, name: str, path: Path, rows: Iterable[Record]) -> None:
        super().__init__(rows)
        self.name = name
        self.path = path


class ExperimentFunction:
    def __init__(self, function: Callable[..., Any], concurrency: Concurrency) -> None:
        update_wrapper(self, function)
        self._function = function
        self._concurrency = concurrency

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    async def arun(self, dataset: Dataset, name: str | None = None, **kwargs: Any) -> ExperimentResults:
        """Call the function with each row and `kwargs`, and write `experiments/<name>.csv` under the root.

        A row that raises stays in the results, with its `error`. One that returns None is left out.
        """
        name = name or f"{datetime.now():%Y%m%d-%H%M%S}-{self._function.__name__}"
        path = results_path(dataset.root_dir, name)
        # Fail once on wrong arguments, not once for each row.
        inspect.signature(self._function).bind(None, **kwargs)
        rows = list(dataset)
        if not rows:
            raise InputError(f"the dataset {dataset.name!r} has no rows; append some, or use Dataset.load")
        returned: dict[int, Record] = {}
        errors: dict[int, str] = {}
        fixed = None if self._concurrency == "auto" else self._concurrency
        throttle = Throttle(timeout=math.inf)

        async def places() -> AsyncIterator[int]:
            for place in range(len(rows)):
                yield place

        async def work(place: int) -> None:
            call = partial(self._call, rows[place], kwargs)
            try:
                if (record := await (call() if fixed else _throttled(call, throttle))) is not None:
                    returned[place] = record
            except Exception as error:
                errors[place] = describe_error(error)

        await for_each_concurrently(places(), work, lambda: fixed or throttle.adaptive.limit)
        if errors:
            log.warning("%d of %d rows raised; the first: %s", len(errors), len(rows), errors[min(errors)])
        first = returned[min(returned)] if returned else {"response": None}
        named = {"experiment_name": first.get("experiment_name") or kwargs.get("experiment_name") or name}
        for place, error in errors.items():  # in the columns of the others, so that it can be compared
            kept = {column: cell for column, cell in rows[place].items() if column in first or column == "id"}
            returned[place] = dict.fromkeys(first) | kept | named | {"error": error}
        results = ExperimentResults(
            name, path, (_with_defaults(returned[place], named) for place in sorted(returned))
        )
        await off_loop(_write, results)
        return results

    async def _call(self, row: Record, kwargs: Mapping[str, Any]) -> Record | None:
        call = partial(self._function, dict(row), **kwargs)
        is_async = inspect.iscoroutinefunction(self._function)
        returned = await maybe_await(call() if is_async else await in_thread(call))
        if returned is not None and not isinstance(returned, Mapping):
            raise TypeError(f"the experiment returned {type(returned).__name__}, not a dict")
        return None if returned is None else dict(returned)


def experiment(*, concurrency: Concurrency = 8) -> Callable[[Callable[..., Any]], ExperimentFunction]:
    """Give `function(row, ...)`, which returns a row of results, an `arun` that takes a whole dataset."""
    if concurrency != "auto" and not (isinstance(concurrency, int) and concurrency >= 1):
        raise InputError('concurrency must be "auto", or a number of at least 1')
    return lambda function: ExperimentFunction(function, concurrency)


async def _throttled(call: Callable[[], Awaitable[Record | None]], throttle: Throttle) -> Record | None:
    """The function calls its model by itself, so an overload shows only in what it raises."""

    async def attempt() -> Record | None:
        try:
            return await call()
        except Exception as error:
            # The providers' SDKs have `status_code`, and aiohttp `status`. Each has time-outs of its own.
            if 429 in (getattr(error, "status_code", None), getattr(error, "status", None)):
                raise ModelError(describe_error(error), status=429) from error
            if "Timeout" in type(error).__name__:
                raise ModelTimeout(describe_error(error)) from error
            raise

    return await with_retries(attempt, "", retries=_RETRIES, throttle=throttle)


def _with_defaults(row: Record, defaults: Record) -> Record:
    """The row's own columns stay first."""
    return row | {column: value for column, value in defaults.items() if column not in row}


def _write(results: ExperimentResults) -> None:
    def cell(value: object) -> str:
        return as_cell(value.value if isinstance(value, MetricResult) else value)

    back_up(results.path)
    write_table(results.path, [{column: cell(value) for column, value in row.items()} for row in results])
