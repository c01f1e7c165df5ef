#include "backend/cuda/cuda_backend.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "backend/cuda/card.h"
#include "backend/cuda/handles.h"
#include "backend/cuda/kernels.h"
#include "backend/cuda/pass.h"
#include "backend/cuda/picks.h"
#include "backend/cuda/status.h"
#include "support/error.h"

namespace paceline::cuda {
namespace {

/// Kept back for what is made at first use: kernels, graphs, and the scratch of passes and draws.
constexpr std::size_t kReservedBytes = std::size_t{2} << 30;
/// Tensors travel to the device in pieces of about this size.
constexpr std::size_t kPieceBytes = std::size_t{8} << 20;

DevicePass& own(Pass& pass) { return static_cast<DevicePass&>(pass); }

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(Card card) : card_(std::move(card)) {}

  std::string description() const override { return card_.name; }

  bool has(Feature /*feature*/) const override { return false; }

  std::size_t available_bytes() const override {
    return std::max(free_device_bytes(), kReservedBytes) - kReservedBytes;
  }

  std::size_t matrix_bytes(int outputs, int inputs, WeightType type) const override {
    return MatrixView{.type = type, .outputs = outputs, .inputs = inputs}.bytes();
  }

  std::size_t kv_bytes(const KvShape& shape) const override {
    const KvView layer{.type = shape.type, .heads = shape.heads, .head_size = shape.head_size};
    return layer.block_bytes() * shape.blocks * shape.layers;
  }

  std::unique_ptr<Matrix> load_matrix(std::span<const TensorView> tensors, Fusion fusion,
                                      WeightType type) override {
    auto matrix = std::make_unique<DeviceMatrix>();
    MatrixView& view = matrix->view;
    view = {.type = type,
            .inputs = static_cast<int>(tensors.front().shape[1]),
            .gated = fusion == Fusion::gated};
    for (const TensorView& tensor : tensors) view.outputs += static_cast<int>(tensor.shape[0]);
    matrix->memory = Buffer(view.bytes());
    view.data = matrix->memory.data();
    stream_.clear(matrix->memory);

    int first_output = 0;
    for (const TensorView& tensor : tensors) {
      pack_tensor(tensor, first_output, view);
      first_output += view.gated ? 1 : static_cast<int>(tensor.shape[0]);
    }
    stream_.wait();  // Products read their weights without waiting for the kernels ahead.
    return matrix;
  }

  std::unique_ptr<Vector> load_vector(std::span<const float> values) override {
    auto vector = std::make_unique<DeviceVector>();
    vector->memory = Buffer(round_up(values.size(), RowsView::kRowAlignment) * sizeof(float));
    stream_.clear(vector->memory);
    stream_.upload(vector->memory.data(), std::as_bytes(values));
    return vector;
  }

  std::unique_ptr<Rows> make_rows(int capacity, int width) override {
    auto rows = std::make_unique<DeviceRows>();
    rows->view.width = width;
    rows->memory = Buffer(sizeof(float) * capacity * rows->view.stride());
    rows->view.data = rows->memory.data<float>();
    stream_.clear(rows->memory);
    return rows;
  }

  std::unique_ptr<KvStore> make_kv_store(const KvShape& shape) override {
    if (shape.head_size > kMaxHeadSize || shape.head_size % 2 != 0) {
      fail(ErrorKind::bad_model, "device cuda needs an even head size of at most {}, not {}",
           kMaxHeadSize, shape.head_size);
    }
    auto kv = std::make_unique<DeviceKvStore>();
    kv->memory = Buffer(kv_bytes(shape));
    kv->shape = shape;
    stream_.clear(kv->memory);
    return kv;
  }

  std::unique_ptr<Picks> make_picks() override { return std::make_unique<DevicePicks>(stream_); }

  std::unique_ptr<Pass> make_pass(const PassLimits& limits) override {
    return std::make_unique<DevicePass>(stream_, card_.multiprocessors, limits);
  }

  void write_rows(Rows& rows, std::span<const float> values) override {
    const RowsView view = view_of(rows);
    for (int row = 0; row < std::ssize(values) / view.width; ++row) {
      stream_.upload(view.row(row),
                     std::as_bytes(values.subspan(std::size_t{1} * row * view.width, view.width)));
    }
  }

  void read_rows(const Rows& rows, std::span<float> values) override {
    const RowsView view = view_of(rows);
    const std::size_t row_bytes = view.width * sizeof(float);
    check(cudaMemcpy2DAsync(values.data(), row_bytes, view.data, view.stride() * sizeof(float),
                            row_bytes, values.size() / view.width, cudaMemcpyDeviceToHost,
                            stream_.get()),
          "running");
    stream_.wait();
  }

  void run(Pass& pass, const Batch& batch, const Picks& picks,
           FunctionRef<void()> operations) override {
    own(pass).run(batch, static_cast<const DevicePicks&>(picks).records(), operations);
  }

  void embed(Pass& pass, const Matrix& table, Rows& output) override {
    own(pass).embed(table, output);
  }
  void rotations(Pass& pass, const Vector& frequencies, Rows& output) override {
    own(pass).rotations(frequencies, output);
  }
  void project(Pass& pass, const Projection& projection) override { own(pass).project(projection); }
  void scale(Pass& pass, const Scaling& scaling) override { own(pass).scale(scaling); }
  void attend(Pass& pass, const Attention& attention) override { own(pass).attend(attention); }
  void gather_logit_rows(Pass& pass, const Rows& input, Rows& output) override {
    own(pass).gather_logit_rows(input, output);
  }

  void copy_kv(KvStore& kv, std::span<const SlotCopy> copies) override {
    if (copies.empty()) return;
    const auto& store = static_cast<const DeviceKvStore&>(kv);
    copy_slots(stream_.get(), store.layer(0), store.shape.layers, store.layer_bytes(),
               reinterpret_cast<const SlotCopy*>(send(std::as_bytes(copies))),
               static_cast<int>(copies.size()));
  }

  void draw(const Rows& logits, std::span<const Draw> draws, Picks& picks) override {
    static_cast<DevicePicks&>(picks).draw(view_of(logits), draws);
  }
  std::span<const Pick> read(Picks& picks) override {
    return static_cast<DevicePicks&>(picks).read();
  }

 private:
  /// Puts bytes on the device for the next kernel only.
  const std::byte* send(std::span<const std::byte> bytes) {
    inbox_.reserve(std::max(bytes.size(), kPieceBytes));
    stream_.upload(inbox_.data(), bytes);
    return inbox_.data();
  }

  void pack_tensor(const TensorView& tensor, int first_output, const MatrixView& matrix) {
    // The device reads plain floats in their own order; the host widens anything else first.
    const bool plain = !is_quantised(tensor.type) && tensor.interleaved_rows == 0;
    const ElementType type = plain ? tensor.type : ElementType::f32;
    const std::size_t row_bytes = matrix.inputs * element_bytes(type);
    const auto rows = static_cast<int>(tensor.shape[0]);
    const auto piece_rows = static_cast<int>(std::max(kPieceBytes / row_bytes, std::size_t{1}));
    const int step = matrix.gated ? 2 : 1;
    std::vector<float> widened(plain ? 0 : piece_rows * matrix.inputs);
    for (int row = 0; row < rows; row += piece_rows) {
      const int count = std::min(piece_rows, rows - row);
      for (int i = 0; !plain && i < count; ++i) {
        read_floats(tensor.type, tensor.row(row + i), matrix.inputs, &widened[i * matrix.inputs]);
      }
      const std::byte* piece = plain ? tensor.row(row) : std::as_bytes(std::span(widened)).data();
      const Packing packing{.source = send({piece, count * row_bytes}),
                            .type = type,
                            .rows = count,
                            .first_output = first_output + row * step,
                            .output_step = step};
      pack(stream_.get(), packing, matrix);
    }
  }

  Card card_;
  Stream stream_;
  Buffer inbox_;
};

}  // namespace
}  // namespace paceline::cuda

namespace paceline {

std::unique_ptr<Backend> make_cuda_backend(const BackendOptions& options) {
  if (!options.isa.empty()) {
    fail(ErrorKind::invalid_argument, "isa '{}' is for device cpu, not cuda", options.isa);
  }
  cuda::Card card = cuda::find_card();
  cuda::require_supported(card);
  return std::make_unique<cuda::CudaBackend>(std::move(card));
}

}  // namespace paceline
