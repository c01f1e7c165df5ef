#pragma once

#include <nanobind/nanobind.h>

namespace paceline::python {

/// Adds `Chooser`: the parts of `batch --choices` that `LLM.choose` needs to give the same answers.
void bind_chooser(nanobind::module_& module);

}  // namespace paceline::python
