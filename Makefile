# Short ways to call CMake. Each installs the system packages that it lacks, saying so first.
#
#   make          build build/paceline and the library
#   make run      build, fetch MODEL and answer examples/requests.jsonl
#   make python   build the Python extension, for PYTHONPATH=python
#   make wheel    build a wheel in dist/, with its shared libraries bundled (Linux)
#   make packages build a tarball and a .deb in dist/
#   make test     run the C++ and Python tests
#   make test-all also test-debug, test-packages and test-scaling; see CONTRIBUTING.md
#   make lint     check format and lint
#   make test-clients, soak, fuzz   the server's slower checks; see docs/server.md
#   make test-speculators   compare heads' logits with the speculators package's
#   make test-llama-cpp     GGUF files from its own converter and quantiser
#   make test-published     larger published models against transformers
#   make test-arm   the kernel and model tests for aarch64, under QEMU
#   make peers    set up llama.cpp and OpenVINO GenAI
#   make compare  time Paceline beside them and redraw the chart; or give ARGS for bench/compare.py

MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct
ARGS ?= --published --chart docs/speed.svg
FUZZ_SECONDS ?= 120
MAKEFLAGS += --no-print-directory
# Packages are installed uncompiled, so without this each process would compile what it imports.
unexport PYTHONDONTWRITEBYTECODE

WITH_PYTHON = -D PACELINE_PYTHON=ON -D Python_EXECUTABLE="$(CURDIR)/.venv/bin/python"
# A file's tests stay with one worker, since they share servers and models.
PYTEST_WORKERS ?= 2
PYTEST = .venv/bin/python -m pytest -n $(PYTEST_WORKERS) --dist loadfile
LIBRARY_TESTS = tests/python/test_install.py tests/python/test_python_*.py

.PHONY: all run python wheel packages test test-all test-library test-debug test-packages test-scaling \
        test-arm test-clients test-llama-cpp test-published test-speculators soak fuzz lint peers compare clean configure-tests

all:
	@scripts/install_packages.sh build
	cmake --preset release --log-level=WARNING
	cmake --build --preset release --target paceline_command paceline_library

run: all
	@rm -f build/answers.jsonl build/answers.jsonl.*
	build/paceline batch "$(MODEL)" -i examples/requests.jsonl -o build/answers.jsonl
	@cmake -D REQUESTS=examples/requests.jsonl -D ANSWERS=build/answers.jsonl -P examples/show.cmake

python:
	@scripts/install_packages.sh build python
	@$(MAKE) .venv/nanobind
	cmake --preset release --log-level=WARNING $(WITH_PYTHON)
	cmake --build --preset release --target paceline_command paceline_library paceline_python

# With the compiler's name and the folder's depth as in build/, ccache knows the files.
wheel:
	@scripts/install_packages.sh build python
	@$(MAKE) .venv-wheel/installed
	rm -rf build-wheel dist/*.whl
	CXX="$${CXX:-c++}" SKBUILD_BUILD_DIR=build-wheel \
	  .venv-wheel/bin/python -m pip wheel --no-deps -w build-wheel/plain .
	PATH="$(CURDIR)/.venv-wheel/bin:$$PATH" auditwheel repair -w dist build-wheel/plain/*.whl

packages: all
	@scripts/install_packages.sh deb
	cpack --config build/CPackConfig.cmake -B build/packages
	mkdir -p dist && cp build/packages/paceline* dist

test: configure-tests
	cmake --build --preset release
	ctest --preset release
	$(PYTEST)

test-all:
	@set -e; for part in test test-debug test-packages test-scaling; do $(MAKE) $$part; done

# The part of `test` that covers the installed library and the Python package.
test-library:
	@scripts/install_packages.sh build python
	@$(MAKE) .venv/installed
	@$(MAKE) python
	.venv/bin/python -m pytest $(LIBRARY_TESTS)

test-debug:
	@scripts/install_packages.sh build python
	@$(MAKE) .venv/installed
	cmake --preset debug --log-level=WARNING $(WITH_PYTHON)
	cmake --build --preset debug
	PACELINE_BUILD_DIR=build-debug .venv/bin/python -m pytest $(LIBRARY_TESTS)

test-packages: wheel packages
	@$(MAKE) .venv/installed
	.venv/bin/python -m pytest -m packages tests/python/test_packages.py

test-scaling: python
	@scripts/install_packages.sh proxy
	@$(MAKE) .venv/ray
	.venv/bin/python -m pytest -m scaling tests/python/test_ray.py tests/python/test_proxy.py

test-clients: all
	@scripts/install_packages.sh test browser
	@$(MAKE) .venv-clients/installed
	.venv-clients/bin/python -m pytest -m clients tests/python/test_clients.py tests/python/test_server_page.py

test-speculators: all
	@$(MAKE) .venv/installed .venv-speculators/installed
	.venv/bin/python -m pytest -m speculators -s tests/python/test_train.py tests/python/test_published_heads.py

test-llama-cpp: configure-tests peers
	cmake --build --preset release --target paceline_command text_driver
	.venv/bin/python -m pytest -m llama_cpp tests/python/test_gguf_llama_cpp.py

test-published: all
	@$(MAKE) .venv/installed
	.venv/bin/python -m pytest -m published -s tests/python/test_published.py tests/python/test_retrieval.py

test-arm:
	@scripts/install_packages.sh build arm
	scripts/test_portable.sh

soak: all
	@scripts/install_packages.sh test
	@$(MAKE) .venv/installed
	.venv/bin/python -m pytest -m soak -s tests/python/test_server_running.py

fuzz:
	@scripts/install_packages.sh build test sanitize
	cmake --preset fuzz --log-level=WARNING
	cmake --build --preset fuzz
	set -e; for name in request template gguf grammar safetensors tokenizer; do \
	  mkdir -p build-fuzz/corpus/$$name; \
	  build-fuzz/tests/fuzz/$${name}_fuzzer -max_total_time=$(FUZZ_SECONDS) -timeout=60 \
	    -artifact_prefix=build-fuzz/ build-fuzz/corpus/$$name tests/fuzz/$${name}_seeds; \
	done

lint:
	@scripts/install_packages.sh build test python lint
	@$(MAKE) .venv/installed
	scripts/lint.sh

peers:
	@scripts/install_packages.sh build test
	bench/setup_peers.sh

compare: all
	@$(MAKE) peers
	python3 bench/compare.py $(ARGS)

clean:
	rm -rf build build-arm build-dev build-debug build-asan build-tsan build-cuda build-fuzz build-wheel \
	  build-cuda-check build-lint dist .venv .venv-clients .venv-speculators .venv-wheel

configure-tests:
	@scripts/install_packages.sh build test python
	@$(MAKE) .venv/installed
	cmake --preset release --log-level=WARNING -D PACELINE_TESTS=ON $(WITH_PYTHON)

# The extension needs only this.
.venv/nanobind: tests/python/requirements.txt
	scripts/make_environment.sh .venv -c $^ nanobind
	@touch $@

.venv/installed: tests/python/requirements.txt
.venv/ray: tests/python/requirements.txt tests/python/requirements-ray.txt
.venv-clients/installed: tests/python/requirements-clients.txt
.venv-speculators/installed: tests/python/requirements-speculators.txt
.venv-wheel/installed: tests/python/requirements-wheel.txt
.venv/installed .venv/ray .venv-clients/installed .venv-speculators/installed .venv-wheel/installed:
	scripts/make_environment.sh $(@D) $(addprefix -r ,$^)
	@touch $@
