# Short ways to call CMake. Each installs the system packages that it lacks, saying so first.
#
#   make          build build/paceline and the library
#   make run      build, fetch MODEL and answer examples/requests.jsonl
#   make test     run the C++ and Python tests
#   make lint     check format and lint
#   make test-clients, soak, fuzz   the server's slower checks; see docs/server.md
#   make test-arm   the kernel and model tests for aarch64, under QEMU
#   make peers    set up llama.cpp and OpenVINO GenAI
#   make compare  time Paceline beside them; ARGS go to bench/compare.py

MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct
FUZZ_SECONDS ?= 120
MAKEFLAGS += --no-print-directory

.PHONY: all run test test-arm test-clients soak fuzz lint peers compare clean configure-tests build-tests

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

test-clients: all
	@scripts/install_packages.sh test browser
	@$(MAKE) .venv-clients/installed
	.venv-clients/bin/python -m pytest -m clients tests/python/test_clients.py tests/python/test_server_page.py

test-arm:
	@scripts/install_packages.sh build arm
	scripts/test_portable.sh

soak: all
	@scripts/install_packages.sh test
	@$(MAKE) .venv/installed
	.venv/bin/python -m pytest -m soak -s tests/python/test_server_running.py

fuzz:
	@scripts/install_packages.sh build test fuzz
	cmake --preset fuzz --log-level=WARNING
	cmake --build --preset fuzz
	set -e; for name in request template gguf safetensors tokenizer; do \
	  mkdir -p build-fuzz/corpus/$$name; \
	  build-fuzz/tests/fuzz/$${name}_fuzzer -max_total_time=$(FUZZ_SECONDS) -timeout=60 \
	    -artifact_prefix=build-fuzz/ build-fuzz/corpus/$$name tests/fuzz/$${name}_seeds; \
	done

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
	rm -rf build build-arm build-dev build-asan build-tsan build-cuda build-fuzz .venv .venv-clients

configure-tests:
	@scripts/install_packages.sh build test
	cmake --preset release --log-level=WARNING -D PACELINE_TESTS=ON

build-tests:
	cmake --build --preset release

.venv/installed: tests/python/requirements.txt
.venv-clients/installed: tests/python/requirements-clients.txt
.venv/installed .venv-clients/installed:
	python3 -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --disable-pip-version-check -r $^
	@touch $@
