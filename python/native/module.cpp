// paceline._native: the C++ API, made safe against threads, fork and the interpreter's exit.
// Requests arrive as the JSON that `batch` and the server take, so all three read them alike.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <cstdio>
#include <shared_mutex>
#include <thread>
#include <variant>

#include "chooser.h"
#include "doorbell.h"
#include "gil.h"
#include "options.h"
#include "process_bound.h"
#include "requests.h"
#include "results.h"

namespace paceline::python {
namespace nb = nanobind;
namespace {

/// Makes something without the GIL, passing its reports to Python. Ctrl-C raises from a report.
template <class Make>
auto load(const nb::callable& log, const nb::callable& download, const Make& make) {
  WithoutGil released;
  // The engine keeps `log`, and may call it from its own thread, which must not wait for the GIL.
  const auto loader = std::make_shared<std::atomic<std::thread::id>>(std::this_thread::get_id());
  const auto report_line = [&, loader](std::string_view line) {
    if (loader->load() == std::this_thread::get_id()) {
      released.call_python(log, [&] { return nb::make_tuple(to_str(line)); });
    } else {
      std::fprintf(stderr, "paceline: %s\n", std::string(line).c_str());
    }
  };
  const auto report_download = [&](std::string_view file, std::uint64_t done, std::uint64_t total) {
    released.call_python(download, [&] { return nb::make_tuple(to_str(file), done, total); });
  };
  auto made = make(Reporter{report_line, report_download});
  loader->store({});
  return made;
}

/// Why a request was not taken.
using Refusal = std::string;
template <class T>
using OrRefusal = std::variant<T, Refusal>;

template <class Make>
auto attempt(const Make& make) -> OrRefusal<decltype(make())> {
  try {
    return make();
  } catch (const Error& error) {
    return error.what();
  }
}

class PyRequest {
 public:
  struct State {
    RequestHandle handle;
    Tokenizer tokenizer;
    chat::ReplyRules reply;
    std::shared_ptr<Doorbell> doorbell;
  };

  explicit PyRequest(std::unique_ptr<State> state) : state_(std::move(state)) {}

  void watch(std::int64_t stream, int index) {
    State& state = state_.get();
    state.handle.on_news([=, doorbell = state.doorbell] { doorbell->ring({stream, index}); });
  }

  nb::list read() {
    State& state = state_.get();
    std::vector<Piece> pieces;
    while (auto piece = state.handle.try_read()) pieces.push_back(std::move(*piece));
    nb::list list;
    for (const Piece& piece : pieces) list.append(to_dict(piece, state.tokenizer));
    return list;
  }

  bool has_ended() const { return state_.get().handle.wait_for({}); }

  bool wait(int milliseconds) const {
    if (has_ended()) return true;
    const WithoutGil released;
    return state_.get().handle.wait_for(std::chrono::milliseconds(milliseconds));
  }

  nb::dict result() const {
    if (!has_ended()) throw std::runtime_error("the request has not ended");
    const State& state = state_.get();
    return to_dict(state.handle.result(), state.tokenizer, state.reply);
  }

  void cancel() {
    if (!state_.is_inherited()) state_.get().handle.cancel();
  }

 private:
  ProcessBound<State> state_;
};

class PyEngine {
 public:
  PyEngine(const std::string& model, const std::string& options, const nb::callable& log,
           const nb::callable& download)
      : state_(load(log, download, [&](const Reporter& reporter) {
          EngineOptions parsed = parse_options(options);
          parsed.reporter = reporter;
          auto state = std::make_unique<State>();
          state->dialect.emplace(state->engine.emplace(model, parsed).tokenizer());
          return state;
        })) {}

  /// Calls `function` with the engine, without the GIL. `close` waits for it to return.
  template <class Function>
  auto use(const Function& function) const {
    State& state = state_.get();
    const WithoutGil released;
    const std::shared_lock lock(state.lifetime);
    if (!state.engine) throw std::runtime_error("the engine is closed");
    return function(*state.engine);
  }

  /// All are read before any is queued, so that they tend to enter the batch in one step.
  std::vector<OrRefusal<PyRequest>> submit(const std::vector<std::string>& bodies,
                                           std::uint64_t call_id) const {
    return use([&](Engine& engine) {
      std::vector<OrRefusal<openai::ParsedRequest>> parsed;
      parsed.reserve(bodies.size());
      for (const std::string& body : bodies) {
        parsed.push_back(attempt([&] { return read_request(body, *state_.get().dialect); }));
      }
      std::vector<OrRefusal<PyRequest>> requests;
      requests.reserve(bodies.size());
      for (auto& one : parsed) {
        auto* good = std::get_if<openai::ParsedRequest>(&one);
        if (good != nullptr) good->request.call_id = call_id;
        requests.push_back(good != nullptr ? attempt([&] { return queue(engine, *good); })
                                           : std::get<Refusal>(one));
      }
      return requests;
    });
  }

  void add_lora(const std::string& name, const std::string& path, const nb::callable& log,
                const nb::callable& download) const {
    State& state = state_.get();
    load(log, download, [&](const Reporter& reporter) {
      const std::shared_lock lock(state.lifetime);
      if (!state.engine) throw std::runtime_error("the engine is closed");
      state.engine->add_lora(name, path, reporter);
      return true;
    });
  }

  bool step() const {
    return use([&](Engine& engine) {
      const std::lock_guard lock(state_.get().stepping);
      return engine.step();
    });
  }

  std::vector<Doorbell::Ring> take_news() const { return state_.get().doorbell->take(); }

  std::vector<Doorbell::Ring> wait_for_news() const {
    Doorbell& doorbell = *state_.get().doorbell;
    const WithoutGil released;
    return doorbell.wait();
  }

  void check_process() const { state_.get(); }

  void close() const {
    if (state_.is_inherited()) return;
    State& state = state_.get();
    const WithoutGil released;
    const std::lock_guard lock(state.lifetime);
    state.engine.reset();
    state.dialect.reset();
    state.doorbell->close();
  }

 private:
  struct State {
    std::shared_mutex lifetime;
    std::mutex stepping;
    std::shared_ptr<Doorbell> doorbell = std::make_shared<Doorbell>();
    std::optional<Engine> engine;
    std::optional<chat::Dialect> dialect;
  };

  PyRequest queue(Engine& engine, openai::ParsedRequest& parsed) const {
    return PyRequest(std::make_unique<PyRequest::State>(
        PyRequest::State{engine.submit(parsed.request), engine.tokenizer(),
                         std::move(parsed.shape.reply), state_.get().doorbell}));
  }

  ProcessBound<State> state_;
};

PyObject* exception_type(ErrorKind kind) {
  if (kind == ErrorKind::io) return PyExc_OSError;
  return kind == ErrorKind::device ? PyExc_RuntimeError : PyExc_ValueError;
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    PyErr_SetObject(exception_type(error.kind()), to_str(error.what()).ptr());
  }
}

void bind_tokenizer(nb::module_& module) {
  using Gil = nb::call_guard<WithoutGil>;
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def_static(
          "load",
          [](const std::string& model, const nb::callable& log, const nb::callable& download) {
            return load(log, download, [&](const Reporter& to) { return Tokenizer(model, to); });
          })
      .def(
          "encode",
          [](const Tokenizer& self, const std::string& text) { return self.encode(text); }, Gil())
      .def(
          "encode_request",
          [](const Tokenizer& self, const std::string& body) { return encode_request(body, self); },
          Gil())
      .def(
          "decode",
          [](const Tokenizer& self, const std::vector<TokenId>& ids) { return self.decode(ids); },
          Gil())
      .def("token_name",
           [](const Tokenizer& self, TokenId id) { return to_str(self.token_name(id)); })
      .def("info", [](const Tokenizer& self) {
        const TokenizerInfo info = self.info();
        return nb::make_tuple(info.size, info.bos, info.eos, to_str(info.chat_template), info.pad,
                              info.unknown, info.special_tokens);
      });
}

void bind_engine(nb::module_& module) {
  nb::class_<PyRequest>(module, "Request")
      .def("watch", &PyRequest::watch)
      .def("read", &PyRequest::read)
      .def("has_ended", &PyRequest::has_ended)
      .def("wait", &PyRequest::wait)
      .def("result", &PyRequest::result)
      .def("cancel", &PyRequest::cancel);

  nb::class_<PyEngine>(module, "Engine")
      .def(nb::init<const std::string&, const std::string&, const nb::callable&,
                    const nb::callable&>())
      .def("submit",
           [](const PyEngine& self, const std::vector<std::string>& bodies, std::uint64_t call_id) {
             nb::list list;
             for (auto& one : self.submit(bodies, call_id)) {
               if (auto* request = std::get_if<PyRequest>(&one)) {
                 list.append(std::move(*request));
               } else {
                 list.append(to_str(std::get<Refusal>(one)));
               }
             }
             return list;
           })
      .def("add_lora", &PyEngine::add_lora)
      .def("take_news", &PyEngine::take_news)
      .def("check_process", &PyEngine::check_process)
      .def("step", &PyEngine::step)
      .def("wait_for_news", &PyEngine::wait_for_news)
      .def("close", &PyEngine::close)
      .def("stats",
           [](const PyEngine& self) {
             return to_dict(self.use([](const Engine& engine) { return engine.stats(); }));
           })
      .def("tokenizer",
           [](const PyEngine& self) {
             return self.use([](const Engine& engine) { return engine.tokenizer(); });
           })
      .def("max_model_len", [](const PyEngine& self) {
        return self.use([](const Engine& engine) { return engine.max_model_len(); });
      });
}

}  // namespace
}  // namespace paceline::python

NB_MODULE(_native, module) {
  // Daemon threads rightly keep their objects when the interpreter exits.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(paceline::python::translate);
  module.def("check_params", &paceline::python::check_params);
  module.def("option_tables", &paceline::python::option_tables);
  paceline::python::bind_tokenizer(module);
  paceline::python::bind_engine(module);
  paceline::python::bind_chooser(module);
}
