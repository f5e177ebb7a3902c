# The gateway's own keys. abgate leaves them alone.
team_keys:
  support: demo-key
routes:
  small: {url: "http://127.0.0.1:8000/v1", model: smol}

# What abgate reads.
ai:
  models:
    helpdesk: {ab_test: sign-off}
  experiments:
    prompts:
      agent:
        versions:
          plain: {system: Answer the customer.}
          warm: {system: Answer the customer and thank them.}
        active: plain
    ab_tests:
      sign-off:
        variants:
          - {name: control, model: small, prompt: agent/plain, weight: 1}
          - {name: thankful, model: small, prompt: agent/warm, weight: 1}
    evals:
      manners:
        prompt: agent
        golden_set:
          - {input: My parcel is late., expected: thank, scorer: contains}
          - {input: Please cancel my order., expected: thank, scorer: contains}
