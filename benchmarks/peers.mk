# Each peer gets a virtual environment of its own, at the version that docs/performance.md reports.
PEER_tensorzero := tensorzero==2026.6.0
PEER_litellm := 'litellm[proxy]==1.108.22'
PEER_pandas := pandas==3.1.2
PEER_ragas := ragas==0.4.3 openai langchain-community==0.4.1 $(PEER_pandas)

.PHONY: bench bench-programs peers

bench: bench-programs peers
	$(PYTHON) -m benchmarks

bench-programs:
	@command -v wrk >/dev/null || { echo "The benchmarks need wrk. On Debian: apt-get install wrk"; exit 1; }

peers: .peers/tensorzero/ready .peers/litellm/ready .peers/pandas/ready .peers/ragas/ready

.peers/%/ready: | .venv/ready
	$(PYTHON) -m venv .peers/$*
	.peers/$*/bin/python -m pip install -q $(PEER_$*)
	touch $@
