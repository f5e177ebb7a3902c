"""Prompt versions, A/B tests, evals and promotions for LLM gateways."""

from importlib import import_module

TYPE_CHECKING = False  # importing `typing` for this alone would slow every command's start
if TYPE_CHECKING:
    from abgate.compare.files import compare_inputs_to_output as compare_inputs_to_output
    from abgate.config.problems import ConfigError as ConfigError
    from abgate.evals.experiment import Dataset as Dataset
    from abgate.evals.experiment import experiment as experiment
    from abgate.models.calls import ModelCall as ModelCall
    from abgate.models.calls import ModelError as ModelError
    from abgate.plugin import setup as setup
    from abgate.scoring.protocol import Case as Case
    from abgate.scoring.protocol import MetricResult as MetricResult
    from abgate.scoring.protocol import Score as Score
    from abgate.scoring.protocol import discrete_metric as discrete_metric
    from abgate.scoring.protocol import scorer as scorer

# Each name loads on first use, so that a scorer's import does not pay for the gateway's.
_HOMES = {
    "Case": "scoring.protocol",
    "ConfigError": "config.problems",
    "Dataset": "evals.experiment",
    "MetricResult": "scoring.protocol",
    "ModelCall": "models.calls",
    "ModelError": "models.calls",
    "Score": "scoring.protocol",
    "compare_inputs_to_output": "compare.files",
    "discrete_metric": "scoring.protocol",
    "experiment": "evals.experiment",
    "scorer": "scoring.protocol",
    "setup": "plugin",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'abgate' has no attribute {name!r}")
    return getattr(import_module(f"abgate.{_HOMES[name]}"), name)
