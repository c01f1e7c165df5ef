#include "backend/cpu/scan_rules.h"

#include <algorithm>

#include "backend/portable_math.h"

namespace paceline::cpu {
namespace {

double softplus(double x) { return x < 30 ? portable_log(1 + portable_exp(x)) : x; }

float at(const Vector* vector, int index) { return on_cpu(*vector).data()[index]; }

}  // namespace

void run_delta_rule(const Batch& batch, const DeltaRule& rule, const Kernels& kernels,
                    HeadScan& heads) {
  const auto token_of = [&](int row, int head) {
    const int key_head =
        rule.keys_in_turn ? head % rule.key_heads : head / (rule.value_heads / rule.key_heads);
    const float* const inputs = on_cpu(*rule.heads).row(row);
    const float* const rates = on_cpu(*rule.rates).row(row);
    const double step = softplus(rates[rule.value_heads + head] + at(rule.bias, head));
    return ScanToken{.query = inputs + key_head * rule.key_size,
                     .key = inputs + (rule.key_heads + key_head) * rule.key_size,
                     .value = inputs + 2 * rule.key_heads * rule.key_size + head * rule.value_size,
                     .decay = static_cast<float>(portable_exp(at(rule.decay, head) * step)),
                     .rate = static_cast<float>(portable_sigmoid(rates[head]))};
  };
  const auto finish = [&](int row, int head, float* values) {
    if (rule.output == nullptr) return;
    const int column = head * rule.value_size;
    kernels.scale({.input = values,
                   .width = rule.value_size,
                   .norm = on_cpu(*rule.norm).data(),
                   .norm_epsilon = rule.norm_epsilon,
                   .factor = 1,
                   .output = values});
    kernels.gate(values, on_cpu(*rule.gates).row(row) + rule.first_gate + column, rule.value_size,
                 Activation::silu);
    std::copy_n(values, rule.value_size, on_cpu(*rule.output).row(row) + column);
  };
  heads.run(batch, {rule.value_heads, rule.key_size, rule.value_size, rule.state,
                    kernels.advance_delta, token_of, finish});
}

void run_selective_scan(const Batch& batch, const SelectiveScan& scan, const Kernels& kernels,
                        HeadScan& heads) {
  const auto value_of = [&](int row, int head) {
    return on_cpu(*scan.inputs).row(row) + head * scan.head_size;
  };
  const auto steps_of = [&](int row) { return on_cpu(*scan.projected).row(row) + scan.first_step; };
  const auto token_of = [&](int row, int head) {
    const int group = head / (scan.heads / scan.groups);
    const float* const key = value_of(row, scan.heads) + group * scan.state_size;
    const double step = softplus(steps_of(row)[head] + at(scan.bias, head));
    return ScanToken{.query = key + scan.groups * scan.state_size,
                     .key = key,
                     .value = value_of(row, head),
                     .decay = static_cast<float>(portable_exp(at(scan.decay, head) * step)),
                     .rate = static_cast<float>(step)};
  };
  const auto finish = [&](int row, int head, float* values) {
    if (scan.output == nullptr) return;
    const int column = head * scan.head_size;
    kernels.scale({.input = value_of(row, head),
                   .width = scan.head_size,
                   .factor = at(scan.skip, head),
                   .accumulate = true,
                   .output = values});
    kernels.gate(values, steps_of(row) + scan.heads + column, scan.head_size, Activation::silu);
    std::copy_n(values, scan.head_size, on_cpu(*scan.output).row(row) + column);
  };
  heads.run(batch, {scan.heads, scan.state_size, scan.head_size, scan.state,
                    kernels.advance_selective, token_of, finish});
}

}  // namespace paceline::cpu
