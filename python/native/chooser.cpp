#include "chooser.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "batch/labels.h"
#include "batch/row_prompt.h"
#include "batch/table_header.h"
#include "gil.h"
#include "support/error.h"

namespace paceline::python {
namespace nb = nanobind;
namespace {

class Chooser {
 public:
  Chooser(const std::string& prompt, const std::optional<std::string>& system,
          std::vector<std::string> labels)
      : labels_(std::move(labels), "choices"), question_(prompt, system, labels_.rule()) {
    if (question_.columns().empty()) fail(ErrorKind::invalid_argument, "prompt has no {{Column}}");
  }

  std::vector<std::size_t> find_columns(const std::vector<std::string>& names) const {
    return batch::find_columns(names, question_.columns());
  }

  /// Each label's prompt, and the token that their scoring starts from.
  std::pair<std::vector<std::vector<TokenId>>, int> prompts(const std::vector<std::string>& cells,
                                                            const Tokenizer& tokenizer) const {
    const std::vector<Request> requests = labels_.requests(question_.ask(cells), tokenizer);
    std::vector<std::vector<TokenId>> prompts;
    prompts.reserve(requests.size());
    for (const Request& one : requests)
      prompts.push_back(std::get<std::vector<TokenId>>(one.prompt));
    return {std::move(prompts), requests.front().params.prompt_logprobs_from};
  }

  std::pair<std::string, double> choose(const std::vector<std::vector<float>>& logprobs) const {
    batch::Verdict verdict = labels_.choose(logprobs);
    return {std::move(verdict.label), verdict.probability};
  }

 private:
  batch::Labels labels_;
  batch::RowQuestion question_;
};

}  // namespace

void bind_chooser(nb::module_& module) {
  nb::class_<Chooser>(module, "Chooser")
      .def(nb::init<const std::string&, const std::optional<std::string>&,
                    std::vector<std::string>>(),
           nb::arg("prompt"), nb::arg("system").none(), nb::arg("labels"))
      .def("find_columns", &Chooser::find_columns)
      .def("prompts", &Chooser::prompts, nb::call_guard<WithoutGil>())
      .def("choose", &Chooser::choose);
}

}  // namespace paceline::python
