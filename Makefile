PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt
CONSOLE := src/pilothouse/server/static/index.html
NODE_MODULES := console/node_modules/.package-lock.json

.PHONY: demo demo-adk microsite microsite-snapshots test lint bench soak proto constraints

demo: .venv/.core $(CONSOLE)
	@$(BIN)/pilothouse demo $(ARGS)

demo-adk: .venv/.all $(CONSOLE)
	@$(BIN)/python examples/presentation/demo.py $(ARGS)

microsite: .venv/.all $(CONSOLE)
	@$(BIN)/python examples/microsite/run.py $(ARGS)

microsite-snapshots: .venv/.all
	UPDATE_SNAPSHOTS=1 $(BIN)/pytest tests/microsite/test_flow.py

test: .venv/.all $(CONSOLE)
	@command -v chromium >/dev/null || $(BIN)/playwright install chromium
	cd console && npm test
	@$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/.all $(NODE_MODULES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd console && npm run check

bench: .venv/.all $(CONSOLE)
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m bench $(ARGS)

soak: .venv/.all
	$(BIN)/python -m bench.soak $(ARGS)

# The messages need a protobuf at least as new as this protoc's: see pyproject.toml.
proto: $(BIN)/uv
	$(BIN)/uv tool run --python $(BIN)/python --from grpcio-tools==1.86.1 python -m grpc_tools.protoc \
		-Iproto --python_out=src --pyi_out=src proto/pilothouse/model/v1/*.proto

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal \
		--upgrade --no-header --no-annotate --output-file constraints.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Pilothouse needs Python 3.15+. Try: make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/uv $(CONSOLE)
	$(INSTALL) --editable .
	@touch $@

.venv/.all: pyproject.toml constraints.txt | $(BIN)/uv $(CONSOLE)
	$(INSTALL) --editable '.[all]' --group dev
	@touch $@ .venv/.core

$(NODE_MODULES): console/package-lock.json
	@command -v npm >/dev/null || { echo "Building the console needs Node 26+ and npm on PATH."; exit 1; }
	cd console && npm ci --no-audit --no-fund

$(CONSOLE): $(NODE_MODULES) $(shell find console -name node_modules -prune -o -type f -print)
	cd console && npm run --silent build -- --logLevel warn
