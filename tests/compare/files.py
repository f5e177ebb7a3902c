"""Results files, each made in a folder of its own."""

import atexit
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from abgate.compare.results_file import FileResults
from abgate.datasets.sheets import write_sheet

_FOLDER = TemporaryDirectory()
atexit.register(_FOLDER.cleanup)


def results_file(source, columns, rows):
    path = Path(mkdtemp(dir=_FOLDER.name), source)
    write_sheet(path, columns, rows)
    results = FileResults(path)
    results.source = source
    return results
