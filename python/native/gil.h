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

  /// Holds the GIL again for one call. Only for the thread that gave it up.
  template <class Function>
  void call_python(const Function& function) {
    struct GiveBack {
      ~GiveBack() { PyEval_SaveThread(); }
    };
    take();
    const GiveBack give_back;
    function();
  }

 private:
  // As it exits, Python before 3.14 ends a daemon thread that asks for the GIL by unwinding its
  // stack, and unwinding out of a destructor aborts. So such a thread sleeps until the end instead.
  void take() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) ::pause();
    }
  }

  PyThreadState* state_;
};

}  // namespace paceline::python
