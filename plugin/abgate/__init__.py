"""Prompt versions, A/B tests, evals and promotions for LLM gateways."""

from importlib import import_module

TYPE_CHECKING = False  # importing `typing` for this alone would slow every command's start
if TYPE_CHECKING:
    from abgate.config.problems import ConfigError as ConfigError
    from abgate.evals.experiment import Dataset as Dataset
    from abgate.evals.experiment import experiment as experiment
    from abgate.models.calls import ModelCall as ModelCall
    from abgate.models.calls import ModelError as ModelError
    from abgate.plugin import setup as setup
    from abgate.reports.compare_files import compare_inputs_to_output as compare_inputs_to_output
    from abgate.scoring.judging import JudgeClient as JudgeClient
    from abgate.scoring.protocol import Case as Case
    from abgate.scoring.protocol import MetricResult as MetricResult
    from abgate.scoring.protocol import Score as Score
    from abgate.scoring.protocol import discrete_metric as discrete_metric
    from abgate.scoring.protocol import scorer as scorer
    from abgate_hooks.output import Output as Output
    from abgate_hooks.output import ToolCall as ToolCall

# Each name loads on first use, so that a scorer's import does not pay for the gateway's.
_HOMES = {
    "Case": "abgate.scoring.protocol",
    "ConfigError": "abgate.config.problems",
    "Dataset": "abgate.evals.experiment",
    "JudgeClient": "abgate.scoring.judging",
    "MetricResult": "abgate.scoring.protocol",
    "ModelCall": "abgate.models.calls",
    "ModelError": "abgate.models.calls",
    "Output": "abgate_hooks.output",
    "Score": "abgate.scoring.protocol",
    "ToolCall": "abgate_hooks.output",
    "compare_inputs_to_output": "abgate.reports.compare_files",
    "discrete_metric": "abgate.scoring.protocol",
    "experiment": "abgate.evals.experiment",
    "scorer": "abgate.scoring.protocol",
    "setup": "abgate.plugin",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'abgate' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
