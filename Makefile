PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
RUNTIME := tools/live/node_modules/.package-lock.json
WITH_DATA := $(if $(DATA),--data "$(DATA)")

.PHONY: book test lint ship reproduce bench colab url

book: $(INSTALLED) $(RUNTIME)
	$(BIN)/python -m tools.build_book

# The browser tests read the book that the line before them builds.
test: lint $(RUNTIME)
	LATENTLOOPS_RUNS=shipped $(BIN)/python -m tools.build_book
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q --numprocesses=2 --dist=worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Train the runs that are missing from the package or stale, and seal the source.
ship: $(INSTALLED)
	$(BIN)/python -m tools.ship $(WITH_DATA)

# Retrain into _build/reproduce and check each chapter against the new runs. It resumes.
# PART="1 2" or CHAPTER="4 9" chooses, SHIFT=100 uses other seeds, DATA is the 1D-ARC folder.
# UNDER=10 retrains only the runs that take less than ten minutes.
reproduce: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --editable ".[llm]"
	$(BIN)/python -m tools.reproduce $(if $(PART),--part $(PART)) \
		$(if $(CHAPTER),--chapter $(CHAPTER)) $(if $(SHIFT),--shift $(SHIFT)) \
		$(if $(UNDER),--under $(UNDER)) $(WITH_DATA)

# ONLY="sweep updates" chooses, FULL=1 runs the whole baseline, SAVE=1 rewrites book/speed.md.
bench: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	$(BIN)/python -m benchmarks $(if $(ONLY),--only $(ONLY)) $(if $(FULL),--full) $(if $(SAVE),--save)

# Run the notebooks outside the checkout, on the versions that Colab ships. Needs micromamba.
colab: $(INSTALLED)
	$(BIN)/python -m tools.check_colab

url: $(INSTALLED)
	$(BIN)/python -m tools.set_url "$(URL)"

# For the live models. Without npm the build goes on, and says what its pages lack.
$(RUNTIME): tools/live/package-lock.json
	-npm ci --prefix tools/live --ignore-scripts --no-audit --no-fund

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet torch==2.16.0 $(TORCH_OPTIONS)
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@
