# Short ways to call CMake. Each installs the system packages that it lacks, saying so first.
#
#   make          build build/paceline and the library
#   make run      build, fetch MODEL and answer examples/requests.jsonl
#   make test     run the C++ and Python tests
#   make lint     check format and lint
#   make peers    set up llama.cpp and OpenVINO GenAI
#   make compare  time Paceline beside them; ARGS go to bench/compare.py

MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct
MAKEFLAGS += --no-print-directory

.PHONY: all run test lint peers compare clean configure-tests build-tests

all:
	@scripts/install_packages.sh build
	cmake --preset release --log-level=WARNING
	cmake --build --preset release --target paceline_command paceline_library

run: all
	build/paceline batch "$(MODEL)" -i examples/requests.jsonl -o build/answers.jsonl
	@cmake -D REQUESTS=examples/requests.jsonl -D ANSWERS=build/answers.jsonl -P examples/show.cmake

# Python's packages install while the C++ compiles.
test: configure-tests
	@$(MAKE) -j2 build-tests .venv/installed
	ctest --preset release
	.venv/bin/python -m pytest

lint: configure-tests
	@scripts/install_packages.sh lint
	@$(MAKE) .venv/installed
	scripts/lint.sh

peers:
	@scripts/install_packages.sh build test
	bench/setup_peers.sh

compare: all
	@$(MAKE) peers
	python3 bench/compare.py $(ARGS)

clean:
	rm -rf build build-dev build-asan build-tsan build-cuda .venv

configure-tests:
	@scripts/install_packages.sh build test
	cmake --preset release --log-level=WARNING -D PACELINE_TESTS=ON

build-tests:
	cmake --build --preset release

.venv/installed: tests/python/requirements.txt
	python3 -m venv .venv
	.venv/bin/python -m pip install --quiet --no-compile --disable-pip-version-check -r $<
	@touch $@
