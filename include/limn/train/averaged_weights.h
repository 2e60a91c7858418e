#pragma once

#include <functional>
#include <list>

#include "limn/train/optimizer.h"

namespace limn {

/// Runs `work` while a model has the moving averages of its weights in their place, wherever its
/// optimisers keep such an average. The trained weights come back to the bit, even if `work`
/// throws.
void with_averaged_weights(const std::list<Optimizer>& optimizers,
                           const std::function<void()>& work);

}  // namespace limn
