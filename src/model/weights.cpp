#include "model/weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "backend/fusion.h"
#include "model/stacks.h"
#include "options/precisions.h"
#include "support/error.h"

namespace paceline {
namespace {

WeightType matrix_type(const MatrixSpec& spec, WeightType type) {
  if (spec.precision == MatrixSpec::Precision::f32) return WeightType::f32;
  const bool too_coarse =
      spec.precision == MatrixSpec::Precision::at_least_q8 && type == WeightType::q4;
  return too_coarse ? WeightType::q8 : type;
}

std::size_t tensor_bytes(const TensorView& matrix) {
  return stored_bytes(matrix.type, matrix.shape[0] * matrix.shape[1]);
}

std::vector<TensorView> halves_of(const TensorView& matrix) {
  std::vector<TensorView> halves = {matrix, matrix};
  for (TensorView& half : halves) half.shape[0] /= 2;
  if (matrix.data != nullptr) halves[1].data += tensor_bytes(halves[0]);
  return halves;
}

/// The rows of a matrix that a slice means.
std::vector<TensorView> pieces_of(const TensorView& tensor, const RowSlice& slice) {
  if (slice.period == 0) return {tensor};
  const std::size_t row_bytes = stored_bytes(tensor.type, tensor.shape[1]);
  std::vector<TensorView> pieces(tensor.shape[0] / slice.period, tensor);
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    pieces[i].shape[0] = slice.count;
    pieces[i].data += (i * slice.period + slice.first) * row_bytes;
  }
  return pieces;
}

class WeightLoader {
 public:
  WeightLoader(Backend& backend, const Checkpoint& checkpoint, WeightType type)
      : backend_(backend), checkpoint_(checkpoint), type_(type) {}

  /// Every tensor that has been found so far.
  const std::set<std::string>& used() const { return used_; }

  TensorView require(const TensorSpec& spec) {
    TensorView tensor = checkpoint_.require(spec.name, spec.shape);
    tensor.interleaved_rows = spec.interleaved_rows;
    used_.insert(spec.name);
    return tensor;
  }

  /// Checks every tensor. Returns weights that hold nothing yet but their sizes and warnings.
  Weights measure(const Architecture& architecture) {
    Weights weights{.architecture = architecture};
    for (const VectorSpec& vector : architecture.vectors) {
      for (const TensorSpec& tensor : vector.tensors) {
        weights.bytes += stored_bytes(ElementType::f32, count_of(require(tensor)));
      }
    }
    for (const TensorSpec& table : architecture.tables) weights.tables.push_back(require(table));
    const auto add = [&](const MatrixSpec& spec) {
      std::size_t total = 0;
      for (int member = 0; member < members_of(spec); ++member) {
        const Source matrix = source(spec, member, /*with_data=*/false);
        total += bytes_of(matrix);
        if (!matrix.requantised || !weights.warnings.empty()) continue;
        weights.warnings.push_back(
            fmt::format("{}: tensors that cannot run as they are stored, such as {}, run at q8",
                        checkpoint_.name(), layout_of(spec).front().name));
      }
      weights.bytes += total;
      if (spec.bank > 0) weights.bank_bytes += total;
      return total;
    };
    weights.embedding_bytes = add(architecture.embedding);
    add(architecture.head);
    std::ranges::for_each(architecture.matrices, add);
    return weights;
  }

  Bank matrices(const MatrixSpec& spec) {
    Bank bank;
    for (int member = 0; member < members_of(spec); ++member) {
      const Source matrix = source(spec, member, /*with_data=*/true);
      bank.push_back(backend_.load_matrix(matrix.tensors, spec.fusion, matrix.type));
    }
    checkpoint_.for_each_file([](const MappedFile& file) { file.let_go(); });
    return bank;
  }

  std::unique_ptr<Vector> vector(const VectorSpec& spec) {
    std::vector<float> values;
    for (const TensorSpec& part : spec.tensors) {
      const TensorView tensor = require(part);
      std::vector<float> stored(count_of(tensor));
      read_floats(tensor, 0, stored.size(), stored.data());
      const auto [period, first, count] = part.slice;
      for (int i = 0; i < std::ssize(stored); ++i) {
        if (period > 0 && (i % period < first || i % period >= first + count)) continue;
        values.push_back((stored[tensor.stored_row(i)] + spec.offset) / spec.divisor);
      }
    }
    if (spec.change) spec.change(values);
    return backend_.load_vector(values);
  }

 private:
  struct Source {
    std::vector<TensorView> tensors;
    WeightType type;
    bool requantised = false;
    std::vector<std::byte> copy;  ///< What the tensors show, if that is not the checkpoint.
  };

  static std::size_t count_of(const TensorView& tensor) {
    std::size_t count = 1;
    for (const std::int64_t side : tensor.shape) count *= side;
    return count;
  }

  static int members_of(const MatrixSpec& spec) {
    return spec.layouts.empty() ? 0 : std::max(spec.bank, 1);
  }

  const TensorSpecs& layout_of(const MatrixSpec& spec) const {
    const auto found = std::ranges::find_if(spec.layouts, [&](const TensorSpecs& layout) {
      return layout.front().form != StackForm::mxfp4_apart &&
             checkpoint_.find(member_name(layout.front().name, 0)).has_value();
    });
    return found == spec.layouts.end() ? spec.layouts.front() : *found;
  }

  TensorView member_of(const MatrixSpec& spec, TensorSpec tensor, int member) {
    const std::string own_name = member_name(tensor.name, member);
    if (spec.bank == 0 || own_name != tensor.name)
      return require({own_name, tensor.shape, tensor.interleaved_rows});
    tensor.shape.insert(tensor.shape.begin(), spec.bank);
    TensorView stack = require(tensor);
    stack.shape.erase(stack.shape.begin());
    stack.data += member * tensor_bytes(stack);
    return stack;
  }

  Source source(const MatrixSpec& spec, int member, bool with_data) {
    Source matrix{.type = matrix_type(spec, type_)};
    for (const TensorSpec& tensor : layout_of(spec)) {
      if (tensor.form != StackForm::plain) {
        const OddStack stack(checkpoint_, tensor, spec.bank);
        if (with_data) matrix.copy = stack.copy(member, spec.fusion == Fusion::gated);
        matrix.tensors.emplace_back(stack.matrix()).data = matrix.copy.data();
        continue;
      }
      std::ranges::copy(pieces_of(member_of(spec, tensor, member), tensor.slice),
                        std::back_inserter(matrix.tensors));
    }
    if (spec.fusion == Fusion::gated && matrix.tensors.size() == 1) {
      matrix.tensors = halves_of(matrix.tensors[0]);
    }
    // Such a model was trained for these very values, and they take less room than q4.
    if (matrix.tensors[0].type == ElementType::mxfp4 &&
        (type_ == WeightType::q8 || type_ == WeightType::q4)) {
      matrix.type = WeightType::stored;
    }
    if (matrix.tensors[0].type == ElementType::fp8 && !backend_.has(Feature::coded_weights)) {
      fail(ErrorKind::bad_model, "{} is in FP8, which this back end ({}) cannot read",
           checkpoint_.name(), backend_.description());
    }
    matrix.requantised =
        matrix.type == WeightType::stored && !can_fuse_as_stored(matrix.tensors, spec.fusion);
    if (matrix.requantised) matrix.type = WeightType::q8;
    return matrix;
  }

  std::size_t bytes_of(const Source& matrix) const {
    std::size_t total = 0;
    for (const TensorView& tensor : matrix.tensors) {
      total += matrix.type == WeightType::stored
                   ? tensor_bytes(tensor)
                   : backend_.matrix_bytes(static_cast<int>(tensor.shape[0]),
                                           static_cast<int>(tensor.shape[1]), matrix.type);
    }
    return total;
  }

  Backend& backend_;
  const Checkpoint& checkpoint_;
  WeightType type_;
  std::set<std::string> used_;
};

bool same_matrix(const TensorView& a, const TensorView& b) {
  return a.type == b.type && std::memcmp(a.data, b.data, tensor_bytes(a)) == 0;
}

/// Names the finest precision whose weights take at most `available` bytes.
std::string advice_for(Backend& backend, const Architecture& architecture,
                       const Checkpoint& checkpoint, std::size_t available) {
  std::string advice;
  for (const WeightType type : {WeightType::bf16, WeightType::q8, WeightType::q4}) {
    if (type == WeightType::q4 && !backend.has(Feature::coded_weights)) break;
    const std::size_t bytes = WeightLoader(backend, checkpoint, type).measure(architecture).bytes;
    if (bytes <= available)
      return fmt::format("{} weights would fit, in {} MiB", name_of(type), bytes >> 20);
    advice = fmt::format("no precision fits: {} weights need {} MiB", name_of(type), bytes >> 20);
  }
  return advice;
}

void check_features(const Backend& backend, const Architecture& architecture, WeightType type,
                    const std::string& name) {
  std::set<Feature> needed = architecture.features;
  if (type == WeightType::q4 || type == WeightType::stored) needed.insert(Feature::coded_weights);
  std::vector<std::string_view> lacking;
  for (const Feature feature : needed) {
    if (!backend.has(feature)) lacking.push_back(describe(feature));
  }
  if (lacking.empty()) return;
  fail(ErrorKind::bad_model, "{} ({}) needs what this back end ({}) lacks: {}. It runs on the CPU",
       name, architecture.family, backend.description(), fmt::join(lacking, "; "));
}

}  // namespace

Weights load_weights(Backend& backend, const Architecture& architecture,
                     const Checkpoint& checkpoint, WeightType type) {
  check_features(backend, architecture, type, checkpoint.name());
  WeightLoader loader(backend, checkpoint, type);

  // A tied embedding is loaded once, as the head.
  Architecture stored = architecture;
  const bool is_whole = !architecture.head.layouts.empty();
  const bool tied = is_whole && architecture.tied_embeddings;
  const TensorSpec head = is_whole ? architecture.head.layouts[0][0] : TensorSpec();
  const bool shared = tied && (!checkpoint.find(head.name) ||
                               same_matrix(loader.require(architecture.embedding.layouts[0][0]),
                                           loader.require(head)));
  if (shared) stored.head.layouts = std::exchange(stored.embedding.layouts, {});

  Weights weights = loader.measure(stored);
  if (is_whole) {
    const std::string drafter = fmt::format("blk.{}.", architecture.layer_count());
    checkpoint.refuse_others([&](const std::string& tensor) {
      return loader.used().contains(tensor) || architecture.ignored.contains(tensor) ||
             (architecture.has_spare_layer && tensor.starts_with(drafter));
    });
  }
  if (const std::size_t available = backend.available_bytes(); weights.bytes > available) {
    fail(ErrorKind::device, "the weights of {} need {} MiB, but only {} MiB are free; {}",
         checkpoint.name(), weights.bytes >> 20, available >> 20,
         advice_for(backend, stored, checkpoint, available));
  }
  if (tied && !shared) {
    weights.warnings.push_back(
        fmt::format("{}: the config has tied embeddings, but {} differs from them and is used",
                    checkpoint.name(), head.name));
  }

  if (!weights.tables.empty()) weights.checkpoint = checkpoint.shared_from_this();
  for (const VectorSpec& spec : stored.vectors) weights.vectors.push_back(loader.vector(spec));
  // The largest come first, while there is room to have them twice.
  if (is_whole) {
    weights.head = std::move(loader.matrices(stored.head).front());
    weights.embedding =
        shared ? weights.head : std::move(loader.matrices(stored.embedding).front());
  }
  for (const MatrixSpec& spec : stored.matrices) weights.matrices.push_back(loader.matrices(spec));
  checkpoint.require_intact();
  return weights;
}

}  // namespace paceline
