# The demo's config. The demo sets the variables, and writes orders.csv beside it.
ai:
  providers:
    - {name: demo, kind: openai_compatible, base_url: "${DEMO_BASE_URL}", api_key: "${DEMO_API_KEY}"}
  models:
    standard: {provider: demo, provider_model: simulated-standard}
    large: {provider: demo, provider_model: simulated-large}
    budget: {provider: demo, provider_model: simulated-budget}
    reseller: {provider: demo, provider_model: simulated-reseller}
    helper: {provider: demo, provider_model: simulated-standard, prompt: support}
    chat: {ab_test: careful-prompt}
    search: {ab_test: new-provider}
    checkout: {ab_test: cheaper-model}
  pricing:
    simulated-standard: {input_per_million: 2.5, output_per_million: 10}
    simulated-large: {input_per_million: 2.5, output_per_million: 10}
    simulated-budget: {input_per_million: 0.55, output_per_million: 2.2}
    simulated-reseller: {input_per_million: 2, output_per_million: 8}

  experiments:
    prompts:
      support:
        versions:
          v1:
            system: You answer customers of {{shop}}. Be friendly.
            variables: {shop: the Corner Shop}
          v2:
            system: You answer customers of {{shop}}. Work out each sum with care, and give the total first.
            variables: {shop: the Corner Shop}
        active: v1

    metrics:
      resolved: {per_unit: any}

    ab_tests:
      careful-prompt:
        variants:
          - {name: control, model: standard, prompt: support/v1, weight: 5, params: {max_tokens: 60}}
          - {name: careful, model: standard, prompt: support/v2, weight: 5, params: {max_tokens: 60}}
        evals: [totals]
        capture: {sample: 1, retention_days: 1}
      new-provider:
        variants:
          - {name: control, model: standard, prompt: support/v2, weight: 5}
          - {name: reseller, model: reseller, prompt: support/v2, weight: 5}
        guardrails: {max_error_rate_increase: 0.02}
      cheaper-model:
        assign_by: user
        metric: resolved
        goal: {not_worse_by: 5%, saves: cost}
        segments: {plan: metadata.plan}
        variants:
          - {name: control, model: large, prompt: support/v2, weight: 5}
          - {name: budget, model: budget, prompt: support/v2, weight: 5}

    evals:
      totals:
        dataset: orders.csv
        input: "{{question}}"
        scores:
          total: {scorer: contains, expected: "{{total}}"}

    auto_promotion: {min_improvement: 0.05, min_cases: 10}
