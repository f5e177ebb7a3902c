"""Prompt versions, A/B tests, evals and promotions for LLM gateways."""

from importlib import import_module

TYPE_CHECKING = False  # importing `typing` for this alone would slow every command's start
if TYPE_CHECKING:
    from abgate.calls import ModelCall as ModelCall
    from abgate.calls import ModelError as ModelError
    from abgate.config.problems import ConfigError as ConfigError
    from abgate.evals.compare import compare_inputs_to_output as compare_inputs_to_output
    from abgate.evals.experiment import Dataset as Dataset
    from abgate.evals.experiment import experiment as experiment
    from abgate.evals.scoring import Case as Case
    from abgate.evals.scoring import MetricResult as MetricResult
    from abgate.evals.scoring import Score as Score
    from abgate.evals.scoring import discrete_metric as discrete_metric
    from abgate.evals.scoring import scorer as scorer
    from abgate.plugin import setup as setup

# Each name loads on first use, so that a scorer's import does not pay for the gateway's.
_HOMES = {
    "Case": "evals.scoring",
    "ConfigError": "config.problems",
    "Dataset": "evals.experiment",
    "MetricResult": "evals.scoring",
    "ModelCall": "calls",
    "ModelError": "calls",
    "Score": "evals.scoring",
    "compare_inputs_to_output": "evals.compare",
    "discrete_metric": "evals.scoring",
    "experiment": "evals.experiment",
    "scorer": "evals.scoring",
    "setup": "plugin",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'abgate' has no attribute {name!r}")
    return getattr(import_module(f"abgate.{_HOMES[name]}"), name)
