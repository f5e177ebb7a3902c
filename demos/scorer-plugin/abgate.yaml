ai:
  models:
    small: {provider: openai, provider_model: gpt-4o-mini}
  experiments:
    evals:
      plain:
        model: small
        golden_set:
          - {id: export, input: "How do I export the rota?"}
          - {id: password, input: "Where do I change my password?"}
        scores:
          plain: {scorer: plain_words, max_letters: 8}
