#include "model/pooling.h"

namespace paceline {

PoolingSpec& start_pooling(Architecture& architecture, const std::string& words) {
  architecture.pooling = std::make_shared<PoolingSpec>();
  PoolingSpec& pooling = *architecture.pooling;
  pooling.tables.words = add_table(architecture, words, architecture.vocabulary);
  pooling.width = architecture.hidden_size;
  architecture.embedding = architecture.head = {};
  architecture.features.insert(Feature::encoders);
  return pooling;
}

PoolingStage& add_stage(Architecture& architecture, const std::string& name, int outputs,
                        bool biased, PoolingStage::Activation activation) {
  PoolingSpec& pooling = *architecture.pooling;
  // One row a text costs little, and no later layer would average out its errors.
  const Linear linear = Declarations(architecture, "", 0, 1)
                            .linear({{{name + ".weight"}, outputs}}, pooling.width, biased,
                                    {.precision = MatrixSpec::Precision::f32});
  pooling.width = outputs;
  return pooling.stages.emplace_back(PoolingStage{linear, outputs, activation});
}

TableId add_table(Architecture& architecture, const std::string& name, int rows) {
  architecture.tables.push_back({name, {rows, architecture.hidden_size}});
  return {static_cast<int>(architecture.tables.size()) - 1};
}

}  // namespace paceline
