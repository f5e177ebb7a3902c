# Callers ask for the model `chat`. Half of them get each version of the prompt.
gateway:
  listen: 127.0.0.1:8080

ai:
  # The providers `openai` and `anthropic` exist already, and read OPENAI_API_KEY and ANTHROPIC_API_KEY.
  # providers:
  #   - {name: local, kind: openai_compatible, base_url: "http://127.0.0.1:8000/v1"}
  models:
    small: {provider: openai, provider_model: gpt-4o-mini}
    chat: {ab_test: tone}

  experiments:
    prompts:
      support:
        versions:
          v1: {system: You answer questions for our customers.}
          v2: {system: "You answer questions for our customers. Give the answer first, in one sentence."}
        active: v1

    ab_tests:
      tone:
        assign_by: conversation  # a chat keeps its prompt; `user` is better where requests name one
        variants:  # the first is the control
          - {name: control, model: small, prompt: support/v1, weight: 5}
          - {name: brief, model: small, prompt: support/v2, weight: 5}

    evals:  # try: abgate run --experiment tone
      basics:
        prompt: support/v1
        model: small
        golden_set:
          - {input: "How many days does a leap year have?", expected: "366", scorer: contains}
          - {input: "Which city is the capital of Canada?", expected: Ottawa, scorer: contains}
