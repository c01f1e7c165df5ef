#include <gmock/gmock.h>

#include <map>

#include "backend/every_backend.h"
#include "model/layers/experts.h"
#include "model/tiny_model.h"

namespace paceline {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// The tiny model with some tensors replaced by others, or by none.
struct AlteredCheckpoint : Checkpoint {
  std::unique_ptr<Checkpoint> original = make_random_checkpoint(tiny_llama().build(), 1);
  Transformer altered = tiny_llama();
  std::map<std::string, std::string> replacements;

  std::string name() const override { return "altered"; }
  std::optional<TensorView> find(const std::string& tensor) const override {
    return original->find(replacements.contains(tensor) ? replacements.at(tensor) : tensor);
  }
};

TEST(Weights, ShareTheEmbeddingOnlyWhenNoOtherHeadIsStored) {
  const auto backend = make_reference();
  AlteredCheckpoint checkpoint;
  const auto load = [&] {
    return load_weights(*backend, checkpoint.altered.build(), checkpoint, WeightType::q8);
  };
  EXPECT_THAT(load().warnings, testing::IsEmpty());

  checkpoint.altered.outline.tied_embeddings = true;
  const Weights different = load();
  EXPECT_NE(different.head, different.embedding);
  EXPECT_THAT(different.warnings, testing::ElementsAre(HasSubstr("lm_head.weight")));

  for (const char* head : {"model.embed_tokens.weight", "absent"}) {
    checkpoint.replacements["lm_head.weight"] = head;
    const Weights shared = load();
    EXPECT_EQ(shared.head, shared.embedding);
    EXPECT_LT(shared.bytes, different.bytes);
  }

  checkpoint.altered.outline.tied_embeddings = false;
  EXPECT_THAT(load, ThrowsMessage<Error>(HasSubstr("no tensor lm_head.weight")));
}

/// Knows only sizes, and has no features but perhaps q4.
class PlainBackend : public Backend {
 public:
  std::size_t available = std::size_t{1} << 30;
  bool has_q4 = false;

  std::string description() const override { return "plain"; }
  bool has(Feature feature) const override { return has_q4 && feature == Feature::coded_weights; }
  std::size_t available_bytes() const override { return available; }
  std::size_t matrix_bytes(int outputs, int inputs, WeightType type) const override {
    return cpu_->matrix_bytes(outputs, inputs, type);
  }
  std::size_t kv_bytes(const KvShape&) const override { return 0; }
  std::unique_ptr<Matrix> load_matrix(std::span<const TensorView>, Fusion, WeightType) override {
    return {};
  }
  std::unique_ptr<Vector> load_vector(std::span<const float>) override { return {}; }
  std::unique_ptr<Rows> make_rows(int, int) override { return {}; }
  std::unique_ptr<KvStore> make_kv_store(const KvShape&) override { return {}; }
  std::unique_ptr<Picks> make_picks() override { return {}; }
  std::unique_ptr<Pass> make_pass(const PassLimits&) override { return {}; }
  void write_rows(Rows&, std::span<const float>) override {}
  void read_rows(const Rows&, std::span<float>) override {}
  void run(Pass&, const Batch&, const Picks&, FunctionRef<void()>) override {}
  void embed(Pass&, const Matrix&, Rows&) override {}
  void rotations(Pass&, const Vector&, Rows&) override {}
  void project(Pass&, const Projection&) override {}
  void scale(Pass&, const Scaling&) override {}
  void attend(Pass&, const Attention&) override {}
  void gather_logit_rows(Pass&, const Rows&, Rows&) override {}
  void copy_kv(KvStore&, std::span<const SlotCopy>) override {}
  void draw(const Rows&, std::span<const Draw>, Picks&) override {}
  std::span<const Pick> read(Picks&) override { return {}; }

 private:
  std::unique_ptr<Backend> cpu_ = make_reference();
};

TEST(Weights, NameEachFeatureThatTheBackEndLacks) {
  PlainBackend backend;
  const Transformer model = tiny_llama();
  std::vector<LayerPlan> layers = model.plan();
  const auto load = [&](WeightType type) {
    const Architecture shape(model.outline, layers);
    load_weights(backend, shape, *make_random_checkpoint(shape, 1), type);
  };
  EXPECT_NO_THROW(load(WeightType::q8));
  layers[1].feed_forward.block = experts({4, 2, 8});
  EXPECT_THAT([&] { load(WeightType::q8); }, ThrowsMessage<Error>(HasSubstr("experts")));
  EXPECT_THAT([&] { load(WeightType::q4); }, ThrowsMessage<Error>(HasSubstr("q4")));
  EXPECT_THAT([&] { load(WeightType::stored); }, ThrowsMessage<Error>(HasSubstr("as stored")));
}

TEST(Weights, NameThePrecisionThatWouldFit) {
  const auto checkpoint = make_random_checkpoint(tiny_llama().build(), 1);
  PlainBackend backend;
  backend.has_q4 = true;
  const auto refusal_at = [&](WeightType type, const char* advice) {
    backend.available = load_weights(backend, tiny_llama().build(), *checkpoint, type).bytes - 1;
    EXPECT_THAT([&] { load_weights(backend, tiny_llama().build(), *checkpoint, WeightType::f32); },
                ThrowsMessage<Error>(HasSubstr(advice)));
  };
  refusal_at(WeightType::f32, "bf16 weights would fit");
  refusal_at(WeightType::bf16, "q8 weights would fit");
  refusal_at(WeightType::q8, "q4 weights would fit");
  refusal_at(WeightType::q4, "no precision fits");
}

TEST(Weights, NameATensorOfTheWrongShape) {
  AlteredCheckpoint checkpoint;
  checkpoint.altered.mlp.size = 151;
  EXPECT_THAT(
      [&] {
        load_weights(*make_reference(), checkpoint.altered.build(), checkpoint, WeightType::q8);
      },
      ThrowsMessage<Error>(
          AllOf(HasSubstr("gate_proj"), HasSubstr("[150, 72]"), HasSubstr("[151, 72]"))));
}

}  // namespace
}  // namespace paceline
