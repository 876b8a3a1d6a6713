# Each target sets up what it needs in .venv. Only Python 3.11 or later and make are required.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python .venv --editable
# Without bytecode, each process that a test starts would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo app test test-lowest test-wheel lint stubs bench docs
.PRECIOUS: .venv/.with-%

demo: .venv/.installed
	$(BIN)/bide track examples/us_macro.csv --value unemp --switch-cost 2 --error-cost 1@0.5
	@echo
	$(BIN)/bide stop examples/shop.csv --successes orders --trials visitors --good 12% --bad 8% --safe 10% --horizon 180d
	@echo
	$(BIN)/bide stop examples/ab.csv --arm group --control A --successes orders --trials visitors --lift 2% --horizon 1y

app: .venv/.with-app
	$(BIN)/bide app

# Files go to different workers, so that the two seldom compile the same kernel at once.
test: .venv/.with-test
	$(BIN)/pytest -n 2 --dist loadfile

# The README's examples and the readers, on the lowest version of each library that pyproject.toml allows.
# As for users, only the kernels with enough work are compiled.
test-lowest: .venv/.installed
	$(BIN)/uv venv --quiet --clear .venv-lowest
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --no-deps --no-header --extra dask pyproject.toml -o .venv-lowest/pins.txt
	$(BIN)/uv pip install --quiet --python .venv-lowest --constraint .venv-lowest/pins.txt --editable '.[test]'
	NUMBA_DISABLE_JIT= .venv-lowest/bin/pytest --disable-warnings tests/tables tests/test_docs.py tests/jobs/test_parallel.py \
		-k '(not test_docs or README) and (not test_parallel or late_rows) and not layouts_agree and not any_text and not generated_tables'

# The newest Python. `.ci/wheel` takes any others.
test-wheel: .venv/.installed
	.ci/wheel 3.15

lint: .venv/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs: .venv/.installed
	$(BIN)/python tests/stubs.py

bench: .venv/.with-bench
	$(BIN)/python -m benchmarks.speed

docs: .venv/.with-docs
	$(BIN)/zensical build --strict

# uv installs several times faster than pip.
.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(INSTALL) .
	@touch $@

.venv/.with-%: .venv/.installed
	$(INSTALL) '.[$*]'
	@touch $@
