ai:
  providers:
    - {name: simulated, kind: openai, base_url: "${PROVIDER_URL}"}
  models:
    small: {provider: simulated, provider_model: simulated}
    helper: {provider: simulated, provider_model: simulated, prompt: greeting}
    chat: {ab_test: prompt-test}
  experiments:
    store: ${STORE}
    prompts:
      greeting:
        versions:
          v1: {system: Be chatty.}
          v2: {system: Repeat the word and nothing else.}
        active: v1
    ab_tests:
      prompt-test:
        variants:
          - {name: control, model: small, prompt: greeting/v1, weight: 5}
          - {name: treatment, model: small, prompt: greeting/v2, weight: 5}
    evals:
      echo:
        golden_set:
          - {input: one, expected: one}
          - {input: two, expected: two}
          - {input: three, expected: three}
          - {input: four, expected: four}
          - {input: five, expected: five}
          - {input: six, expected: six}
          - {input: seven, expected: seven}
          - {input: eight, expected: eight}
          - {input: nine, expected: nine}
          - {input: ten, expected: ten}
    auto_promotion: {min_improvement: 0.05, min_cases: 10}
