VENV ?= .venv
export ORT_DISABLE_TELEMETRY = 1

# A file name may contain a dollar sign, which make would expand.
override SOURCE := $(value SOURCE)
export SOURCE

.PHONY: install demo test lint constraints

install: $(VENV)/.demo

demo: $(VENV)/.demo
	@$(VENV)/bin/edged demo $${SOURCE:+--source "$$SOURCE"}

test: $(VENV)/.dev
	$(VENV)/bin/pytest -n 2 $(TESTS)

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# Pins the latest release of each library, and checks that every board has its wheels.
constraints: $(VENV)/.dev
	$(VENV)/bin/uv pip compile --quiet --upgrade --universal --no-header --no-annotate \
	  --extra dev pyproject.toml --output-file constraints.txt
	@# An upper bound, not a pin: deploy/nano-overrides.txt needs an older release.
	sed -i 's/^onnxruntime==/onnxruntime<=/' constraints.txt
	$(VENV)/bin/python scripts/check_wheels.py

# One stamp file per extra of pyproject.toml. uv finds or downloads the Python of .python-version,
# and replaces an environment that was made with another one.
$(VENV)/.demo $(VENV)/.dev: $(VENV)/.%: pyproject.toml constraints.txt .python-version
	@echo "Setting up $(VENV); the first time takes a minute or two."
	@uv=$$(deploy/find-uv.sh .venv-uv) && \
	{ $(VENV)/bin/python -V 2>/dev/null | grep -qF " $$(cat .python-version)." || \
	  "$$uv" venv --quiet --clear $(VENV); } && \
	"$$uv" pip install --quiet --python $(VENV) --constraints constraints.txt --editable '.[$*]'
	@touch $@
