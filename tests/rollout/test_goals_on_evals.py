import pytest

from tests.harness import make_config
from tests.rollout.quiz import quiz, run_quiz


@pytest.fixture
def run_on(serve, provider):
    """Each model costs that share of the control's price, and gets that many of 120 cases right."""

    async def run(*, goal=None, **challengers):
        models = {"large": (1, 120), **challengers}
        config = make_config(
            provider.url,
            models={name: {"provider": "sim", "provider_model": name} for name in models},
            test={
                "variants": [{"name": name, "model": name, "weight": 1} for name in models],
                "goal": goal or {"not_worse_by": "10%", "saves": "cost"},
            },
            evals=quiz(120),
            auto_promotion={},
        )
        for name, (price, _) in models.items():
            config["ai"]["pricing"][name] = {"input_per_million": price, "output_per_million": price}
        provider.respond = lambda request: (
            "right" if int(request.question) < models[request.model][1] else "wrong"
        )
        gateway = await serve(config)
        decision = (await run_quiz(gateway, experiment="tone"))["promotion"]
        return decision, await gateway.admin("POST", "/verdict", {"experiment": "tone"})

    return run


async def test_of_those_that_are_not_worse_the_one_that_saves_most_is_promoted(run_on):
    decision, verdict = await run_on(medium=(0.5, 119), cheap=(0.22, 118), tiny=(0.01, 60))
    assert decision["promote"] == verdict["goal"]["winner"] == "cheap"
    assert "cheap is not worse" in decision["reason"] and "costs 78% less for each case" in decision["reason"]
    assert verdict["winner"] == "large"


@pytest.mark.parametrize(
    ("challenger", "reason"),
    [
        ((0.2, 60), "worse by more than 10%"),
        ((0.2, 110), "not shown to be within"),
        ((2, 120), "costs 100% more"),
    ],
)
async def test_otherwise_the_control_stays(run_on, challenger, reason):
    decision, _ = await run_on(other=challenger)
    assert (
        decision["promote"] is None and reason in decision["reason"] and "control stays" in decision["reason"]
    )
