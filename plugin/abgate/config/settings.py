"""The config as frozen, typed values. The published JSON Schema is generated from these classes.

Every field has a default, so that a file with mistakes can still be built and cross-checked;
`required` says which keys a file must give. An `options` field gathers the keys beside `scorer`.
"""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct

EXPERIMENTS = ("ai", "experiments")  # the key of the block that is abgate's alone, even in a host's file

_ONE_LINE = r"^[^\x00-\x1f\x7f-\x9f]*$(?!\n)"  # in Python, $ alone would let a last line break through

Name = Annotated[str, Meta(min_length=1, max_length=200, pattern=_ONE_LINE)]
Reference = Annotated[str, Meta(min_length=1, max_length=401, pattern=_ONE_LINE)]  # prompt, or prompt/version
File = Annotated[str, Meta(min_length=1, max_length=4096, pattern=_ONE_LINE)]
Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0, le=10**12)]
Amount = Annotated[float, Meta(ge=0, le=10**9)]
Positive = Annotated[float, Meta(gt=0, le=10**9)]
Concurrency = Annotated[int, Meta(ge=1, le=1000)] | Literal["auto"]
ProviderKind = Literal["openai", "anthropic", "azure_openai", "gemini", "openai_compatible", "gateway"]
MarginText = float | str  # 0.05 in the metric's own units, or "5%" of the control's mean
AdminRole = Literal["viewer", "editor", "operator"]
Expected = str | tuple[str, ...] | None
EventKind = Literal[
    "override_set",
    "override_cleared",
    "promotion",
    "rollback",
    "promotion_ended",
    "pause",
    "resume",
    "pause_ended",
    "drop",
    "exposure_set",
    "exposure_cleared",
    "exposure_step",
    "version_added",
    "test_started",
    "test_changed",
    "test_ended",
    "reload",
    "reload_refused",
    "winner",
    "sample_ratio_fault",
    "run_started",
    "run_cancelled",
    "run_ended",
]
Json = dict[str, Any]  # JSON that belongs to a provider or a scorer; abgate only carries it


class Section(Struct, frozen=True, kw_only=True):
    required: ClassVar[tuple[str, ...]] = ()


class Consumer(Section, frozen=True):
    """A caller of the gateway, known by its key."""

    required = ("name", "key")
    name: Name = ""
    key: str = ""


class GatewaySettings(Section, frozen=True):
    """How `abgate serve` listens, and whom it serves."""

    listen: str = "127.0.0.1:8080"
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    consumers: tuple[Consumer, ...] = ()
    consumer_header: Name | None = None
    allow_anonymous: bool = False
    metrics_token: str | None = None
    caller_timeout: Positive = 60
    shutdown_grace: Amount = 30


class ProviderSettings(Section, frozen=True):
    """An API that serves models. Its kind gives its default address, its auth header and its quirks."""

    required = ("name", "kind")
    name: Name = ""
    kind: ProviderKind = "openai_compatible"
    base_url: str | None = None
    api_key: str | None = None
    headers: dict[Name, str] = {}
    timeout: Positive = 600


class TargetSettings(Section, frozen=True):
    """One model at one provider."""

    required: ClassVar[tuple[str, ...]] = ("provider", "provider_model")
    provider: Name = ""
    provider_model: Name = ""


class CanaryVersion(TargetSettings, frozen=True):
    """A target that gets a share of an alias's traffic."""

    required = ("version", "weight", "provider", "provider_model")
    version: Name = ""
    weight: Weight = 0


BASE_SUFFIX = "@base"  # `helper@base` holds the route that `helper` had before a test took its place


class Alias(Section, frozen=True):
    """A name that callers give as `model`."""

    provider: Name | None = None
    provider_model: Name | None = None
    failover: tuple[TargetSettings, ...] = ()
    canary: tuple[CanaryVersion, ...] = ()
    prompt: Reference | None = None
    ab_test: Name | None = None


class Price(Section, frozen=True):
    """What a provider's model costs, in US dollars."""

    required = ("input_per_million", "output_per_million")
    input_per_million: Amount = 0
    cached_input_per_million: Amount | None = None
    cache_write_per_million: Amount | None = None
    output_per_million: Amount = 0


class PromptVersion(Section, frozen=True):
    """One wording of a system prompt. Once loaded, `system` holds the text of `system_file`."""

    system: str = ""
    system_file: File | None = None
    variables: dict[Name, str] = {}


class Prompt(Section, frozen=True):
    """A system prompt and its versions."""

    required = ("versions", "active")
    versions: Annotated[dict[Name, PromptVersion], Meta(min_length=1)] = {}
    active: Name = ""


class ScoreRule(Section, frozen=True):
    """How one score is given. Any other key is an option of the scorer."""

    scorer: Name = "exact_match"
    expected: Expected = None
    options: Json = {}

    @property
    def own_judge(self) -> "Judge | None":
        """The option `judge`, if it has the form of a judge. To a scorer that needs none it is any option."""
        match self.options.get("judge"):
            case str(model) if model:
                return Judge(model=model)
            case {"model": str(model), **rest} if rest.keys() <= {"params"}:
                params = rest.get("params") or {}
                return Judge(model=model, params=params) if isinstance(params, dict) else None
        return None


class OnlineScoreRule(ScoreRule, frozen=True):
    """A score given to a sample of live answers. Any other key is an option of the scorer."""

    required = ("scorer",)
    sample: Share = 1


class ToolWording(Section, frozen=True):
    """What a variant puts in the place of these parts of a caller's tool."""

    description: str | None = None
    parameters: Json | None = None


class Variant(Section, frozen=True):
    """One arm of an A/B test."""

    required = ("name", "model", "weight")
    name: Name = ""
    model: Name = ""
    prompt: Reference | None = None
    weight: Weight = 0
    params: Json = {}
    replace_system: bool = False
    shadow: Share = 0
    tools: dict[Name, ToolWording] = {}


class Guardrails(Section, frozen=True):
    """How much worse than the control a variant may be before it is paused."""

    max_error_rate_increase: Share | None = None
    max_latency_ratio: Annotated[float, Meta(ge=1)] | None = None
    max_cost_ratio: Annotated[float, Meta(ge=1)] | None = None
    max_harm: dict[Name, MarginText] = {}


class OutcomeMetric(Section, frozen=True):
    """An outcome that the application reports for a unit. A unit that has none counts as 0."""

    per_unit: Literal["any", "sum"] = "any"
    cap: Positive | None = None
    window_days: Positive = 7
    better: Literal["higher", "lower"] = "higher"


class Goal(Section, frozen=True):
    """A challenger wins when it is shown to be within a margin of the control, and cheaper or faster."""

    required = ("not_worse_by", "saves")
    not_worse_by: MarginText = 0
    saves: Literal["cost", "latency"] = "cost"


class Ramp(Section, frozen=True):
    """Shares of units that are in a test, each held for a time before the next."""

    required = ("steps",)
    steps: tuple[Share, ...] = ()
    hold_hours: Positive = 24


class CaptureSettings(Section, frozen=True):
    """Which live prompts and answers are stored, and for how long."""

    sample: Share = 1
    retention_days: Positive = 30


class AbTest(Section, frozen=True):
    """A split of an alias's traffic. The first variant is the control."""

    required = ("variants",)
    variants: tuple[Variant, ...] = ()
    assign_by: Name = "request_id"
    metric: Name = "thumbs"
    goal: Goal | None = None
    exposure: Share | Ramp | None = None
    drop_losers: bool | None = None
    segments: dict[Name, Name] = {}
    keep_unit_ids: bool = False
    evals: tuple[Name, ...] = ()
    online_scores: dict[Name, OnlineScoreRule] = {}
    guardrails: Guardrails | None = None
    capture: CaptureSettings | None = None


class GoldenCase(Section, frozen=True):
    """One case of an inline golden set. Any other key is an option of its scorer."""

    required = ("input",)
    id: Name | None = None
    input: str | tuple[Json, ...] = ""
    expected: Expected = None
    scorer: Name | None = None
    scores: dict[Name, ScoreRule] = {}
    options: Json = {}


class Eval(Section, frozen=True):
    """Cases, and how the answers to them are scored. Once loaded, `dataset` is a full path."""

    prompt: Reference | None = None
    model: Name | None = None
    golden_set: tuple[GoldenCase, ...] = ()
    dataset: File | None = None
    input: str | tuple[Json, ...] | None = None
    expected: Expected = None
    scorer: Name | None = None
    scores: dict[Name, ScoreRule] = {}
    params: Json = {}
    tools: tuple[Json, ...] = ()
    repeats: Annotated[int, Meta(ge=1, le=100)] = 1
    concurrency: Concurrency | None = None
    timeout: Positive = 120
    retries: Annotated[int, Meta(ge=0, le=20)] = 3


class Judge(Section, frozen=True):
    """The model that grades for `llm_judge`."""

    required = ("model",)
    model: Name = ""
    params: Json = {}


class FeedbackSettings(Section, frozen=True):
    """Whether feedback is taken, and a token that opens that route alone."""

    enabled: bool = True
    token: str | None = None


class AutoPromotion(Section, frozen=True):
    """When a winner gets all of the traffic by itself."""

    min_improvement: Share = 0.05
    min_cases: Annotated[int, Meta(ge=0, le=10**9)] = 10
    confidence: Annotated[float, Meta(ge=0, lt=1)] = 0.95
    evidence: Literal["evals", "live", "both"] = "evals"


class NamedAdmin(Section, frozen=True):
    """A person or a team that may use the admin API and the dashboard."""

    required = ("name", "token", "role")
    name: Name = ""
    token: str = ""
    role: AdminRole = "viewer"


class Webhook(Section, frozen=True):
    """An address that is told of events. With no `events`, it is told of every kind."""

    required = ("url",)
    url: str = ""
    secret: str | None = None
    events: tuple[EventKind, ...] = ()


class Experiments(Section, frozen=True):
    """Everything that abgate adds to a gateway. Once loaded, an SQLite `store` is a full path."""

    store: Annotated[str, Meta(min_length=1)] = "abgate.db"
    admin_token: str | None = None
    admins: tuple[NamedAdmin, ...] = ()
    queue_size: Annotated[int, Meta(ge=1, le=10**9)] = 200_000
    retention_days: Positive | None = None
    prompts: dict[Name, Prompt] = {}
    metrics: dict[Name, OutcomeMetric] = {}
    ab_tests: dict[Name, AbTest] = {}
    evals: dict[Name, Eval] = {}
    judge: Judge | None = None
    feedback: FeedbackSettings = FeedbackSettings()
    auto_promotion: AutoPromotion | None = None
    webhooks: tuple[Webhook, ...] = ()


class Ai(Section, frozen=True):
    """Providers, aliases and experiments."""

    providers: tuple[ProviderSettings, ...] = ()
    models: dict[Name, Alias] = {}
    pricing: dict[Name, Price] = {}
    experiments: Experiments | None = None


class Settings(Section, frozen=True):
    """An abgate config."""

    gateway: GatewaySettings = GatewaySettings()
    ai: Ai = Ai()
