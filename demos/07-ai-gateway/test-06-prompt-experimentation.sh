#!/usr/bin/env bash
# Starts a gateway on a simulated provider, walks through the admin API with curl, and stops both.
set -euo pipefail
cd "$(dirname "$0")"
command -v abgate >/dev/null || PATH="$PWD/../../.venv/bin:$PATH"
command -v abgate >/dev/null || { echo 'abgate is not installed; run `make demo` first' >&2; exit 2; }

scratch=$(mktemp -d)
started=()
trap 'kill "${started[@]}"; wait; rm -rf "$scratch"' EXIT

start() { # NAME COMMAND...: runs a server in the background, and sets `address`
    local log="$scratch/$1.log"
    : >"$log"
    "${@:2}" >>"$log" 2>&1 &
    started+=($!)
    until address=$(grep -om1 'http://[^ ]*' "$log"); do
        kill -0 $! 2>/dev/null || { cat "$log" >&2; exit 1; }
        sleep 0.1
    done
}

expect() { # WHAT WANTED ACTUAL
    [[ $3 == *"$2"* ]] || { printf 'FAILED  %s\n  wanted: %s\n  got:    %s\n' "$@" >&2; exit 1; }
    printf 'ok  %s\n' "$1"
}

admin() { # METHOD PATH [BODY]
    curl -sS --noproxy '*' -X "$1" "$gateway/experiments$2" -H "Authorization: Bearer $ABGATE_ADMIN_TOKEN" \
        -H 'Content-Type: application/json' ${3:+-d "$3"}
}

chat() { # ALIAS REQUEST_ID
    curl -sSi --noproxy '*' "$gateway/v1/chat/completions" -H "X-Request-Id: $2" \
        -H 'Content-Type: application/json' \
        -d '{"model": "'"$1"'", "messages": [{"role": "user", "content": "hello"}]}'
}

start provider python3 provider.py
export PROVIDER_URL=$address STORE="$scratch/abgate.db"
ABGATE_ADMIN_TOKEN=$(python3 -c 'import secrets; print(secrets.token_hex())')
export ABGATE_ADMIN_TOKEN
start gateway abgate serve --listen 127.0.0.1:0
gateway=$address
test='{"experiment": "prompt-test"}'
treatment='{"experiment": "prompt-test", "variant": "treatment"}'

expect 'the admin API needs its token' unauthorized "$(curl -sS --noproxy '*' "$gateway/experiments/prompts")"
expect 'the active version is served' 'Well now' "$(chat helper first)"
expect 'set an override' '"status":"set"' \
    "$(admin PUT /prompt-overrides '{"prompt_name": "greeting", "version": "v2"}')"
expect 'the next request follows it' '"content": "hello"' "$(chat helper second)"
expect 'list the overrides' '"version":"v2"' "$(admin GET /prompt-overrides)"
expect 'clear it' '"status":"cleared"' "$(admin DELETE /prompt-overrides '{"prompt_name": "greeting"}')"

expect 'a test names its variant' 'x-abgate-variant' "$(chat chat order-17)"
expect 'give feedback' accepted "$(admin POST /feedback '{"request_id": "order-17", "label": "thumbs_up"}')"
expect 'look the request up' '"role":"assigned"' "$(admin GET /requests/order-17)"
expect 'read the live results' '"rated_units":1' "$(admin GET /ab-tests/prompt-test)"
expect 'the selection is counted' 'dwara_ai_experiment_variant_selections_total{' "$(admin GET /metrics)"

expect 'run the eval' '"status":"finished"' \
    "$(admin POST /evals/runs '{"eval": "echo", "experiment": "prompt-test", "wait": true}')"
expect 'read the verdict' '"winner":"treatment"' "$(admin POST /verdict "$test")"
expect 'the winner is promoted' '"actor":"auto_promotion"' "$(admin GET /promotions)"
expect 'roll it back' '"status":"rolled_back"' "$(admin DELETE /promotions "$test")"

expect 'pause a variant' '"status":"paused"' "$(admin PUT /pauses "$treatment")"
expect 'resume it' '"status":"resumed"' "$(admin DELETE /pauses "$treatment")"
expect 'reload the config' reloaded "$(admin POST /reload)"
expect 'it is all in the event log' '"kind":"rollback"' "$(admin GET /events)"
