ai:
  models:
    small: {provider: openai, provider_model: gpt-4o-mini}
    agent: {ab_test: tool-wording}
  experiments:
    ab_tests:
      tool-wording:
        assign_by: user
        variants:
          - {name: control, model: small, weight: 1}
          - name: reworded
            model: small
            weight: 1
            tools:
              lookup_order:
                description: Finds an order or parcel by its number, with its status and when it will arrive.
    evals:
      steps:
        dataset: steps.jsonl
        scorer: tool_call
        tools:
          - name: search_help
            description: Searches the help pages on returns, payment and how to order.
            parameters: {type: object, properties: {query: {type: string}}, required: [query]}
          - name: lookup_order
            description: Queries the database.
            parameters: {type: object, properties: {number: {type: integer}}, required: [number]}
