#include "limn/train/averaged_weights.h"

#include <utility>
#include <vector>

namespace limn {

void with_averaged_weights(const std::list<Optimizer>& optimizers,
                           const std::function<void()>& work) {
  std::vector<std::pair<nn::ParameterGroup*, Temporary>> trained;
  for (const Optimizer& optimizer : optimizers) {
    if (!optimizer.average()) continue;
    nn::ParameterGroup& group = optimizer.group();
    const Temporary copy = group.device().temporary(DType::kFloat32, group.weights().shape);
    group.device().run(ops::Copy{.in = group.weights(), .out = copy});
    trained.emplace_back(&group, copy);
  }
  const auto restore = [&] {
    for (const auto& [group, weights] : trained) group->set_weights(weights);
  };
  try {
    for (const Optimizer& optimizer : optimizers) {
      if (optimizer.average()) optimizer.group().set_weights(optimizer.average());
    }
    work();
  } catch (const DeviceError&) {
    throw;  // A device that has failed runs nothing more, and the run ends without saving.
  } catch (...) {
    restore();
    throw;
  }
  restore();
}

}  // namespace limn
