#pragma once

#include "backend/cpu/head_scan.h"

namespace paceline::cpu {

void run_delta_rule(const Batch& batch, const DeltaRule& rule, const Kernels& kernels,
                    HeadScan& heads);
void run_selective_scan(const Batch& batch, const SelectiveScan& scan, const Kernels& kernels,
                        HeadScan& heads);

}  // namespace paceline::cpu
