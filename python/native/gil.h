#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace paceline::python {

/// Lets other Python threads run while it lives.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() { take(); }

  /// Holds the GIL again for one call, whose tuple of arguments is made only then. Only for the
  /// thread that gave it up.
  template <class MakeArguments>
  void call_python(const nanobind::callable& function, const MakeArguments& make_arguments) {
    struct GiveBack {
      ~GiveBack() { PyEval_SaveThread(); }
    };
    take();
    const GiveBack give_back;
    const nanobind::tuple arguments = make_arguments();
    const nanobind::object result = nanobind::steal(
        sleeping_if_ended([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); }));
    if (!result.is_valid()) throw nanobind::python_error();
  }

 private:
  // As it exits, Python before 3.14 ends a daemon thread that asks for the GIL by unwinding its
  // stack. Our destructors would then abort, or act on a GIL that another thread holds. So such a
  // thread sleeps until the end instead.
  template <class Call>
  static auto sleeping_if_ended(const Call& call) -> decltype(call()) {
    try {
      return call();
    } catch (...) {
      while (true) ::pause();
    }
  }

  void take() {
    sleeping_if_ended([&] { PyEval_RestoreThread(state_); });
  }

  PyThreadState* state_;
};

}  // namespace paceline::python
