ai:
  models:
    small: {provider: openai, provider_model: gpt-4o-mini}
  experiments:
    evals:
      triage:
        model: small
        dataset: tickets.csv
        input: "A customer wrote: {{text}}"
        params: {response_format: {type: json_object}}
        scores:
          labels: {scorer: json_set, field: labels, expected: "{{labels}}"}
          priority: {scorer: json_field, field: priority, expected: "{{priority}}"}
