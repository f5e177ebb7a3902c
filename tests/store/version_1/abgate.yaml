ai:
  providers:
    - {name: sim, kind: openai, base_url: "${PROVIDER_URL}", api_key: unused}
  models:
    small: {provider: sim, provider_model: smol}
    grader: {provider: sim, provider_model: grader}
    helper: {provider: sim, provider_model: smol, prompt: greeting}
    chat: {ab_test: tone}
    launched: {ab_test: launch}
  pricing:
    smol: {input_per_million: 1, output_per_million: 2}
  experiments:
    store: ${STORE}
    admin_token: admin-token-for-tests
    judge: {model: grader}
    prompts:
      greeting:
        versions:
          v1: {system: Answer formally.}
          v2: {system: "Answer briefly, {{name}}.", variables: {name: friend}}
          v3: {system: Answer in verse.}
        active: v1
    ab_tests:
      tone:
        assign_by: user
        variants:
          - {name: control, model: small, prompt: greeting/v1, weight: 4}
          - {name: brief, model: small, prompt: greeting/v2, weight: 4, params: {seed: 1}}
          - {name: verse, model: small, prompt: greeting/v3, weight: 2}
          - {name: unseen, model: small, prompt: greeting/v3, weight: 0, shadow: 0.5, replace_system: true}
        online_scores:
          correct: {scorer: contains, expected: right}
          polite: {scorer: llm_judge, expected: The answer is polite., sample: 0.5}
        guardrails: {max_error_rate_increase: 0.5}
        capture: {sample: 0.3, retention_days: 36500}
      launch:
        metric: stars
        variants:
          - {name: old, model: small, prompt: greeting/v1, weight: 1}
          - {name: new, model: helper, weight: 1}
    evals:
      quiz:
        model: small
        concurrency: 1
        golden_set:
          - {input: "0", expected: right}
          - {input: "1", expected: right, scorer: contains}
          - {input: "2", expected: "ri.ht", scorer: regex}
          - {input: "3", expected: The answer is right., scorer: llm_judge}
          - {input: "4", expected: right, scorer: semantic_similarity}
          - {id: last, input: "5", expected: right}
