"""The route that takes outcomes."""

from typing import Annotated

from msgspec import Meta, Struct

from abgate.admin.operation import Operations
from abgate.config.load import Config
from abgate.evidence.metrics import outcome_metrics
from abgate.pacing import off_loop
from abgate.store.database import Database
from abgate.store.outcomes import Receipt, Reported, add_outcomes
from abgate.store.state import read_salt
from abgate.store.writer import Writer
from abgate.traffic.outcome_reports import OutcomeReport, ReportReader

operations = Operations()


class OutcomeBatch(Struct, frozen=True):
    outcomes: Annotated[list[OutcomeReport], Meta(max_length=10_000)]


@operations.add("POST", "/outcomes", needs="send_feedback", max_body=8 << 20)
async def report_outcomes(config: Config, database: Database, writer: Writer, given: OutcomeBatch) -> Receipt:
    """Store what became of some units. If one outcome is refused, none is stored."""
    metrics = outcome_metrics(config.experiments.metrics)
    reader = ReportReader(metrics, await read_salt(database))
    reports = await off_loop(_read, reader, given.outcomes)
    await writer.flush()  # so that a request which has just ended is matched
    async with database.write() as transaction:
        return await add_outcomes(transaction, reports, metrics)


def _read(reader: ReportReader, reports: list[OutcomeReport]) -> list[Reported]:
    return [
        Reported(reader.read(report, f"outcomes[{index}]"), str(report.unit))
        for index, report in enumerate(reports)
    ]
