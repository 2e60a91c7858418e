#pragma once

#include <array>
#include <nlohmann/json.hpp>
#include <vector>

#include "emulator/doubles/planned_graph.h"

namespace limn::emulator {

/// Carries out a graph of products, reductions and pointwise operations, node by node. It knows
/// nothing of attention, so a mistake in the back end's graph gives wrong results here too.
class AttentionGraph final : public PlannedGraph {
 public:
  explicit AttentionGraph(const nlohmann::json& graph);

  std::function<void()> bind(const VariantPack& addresses) const override;

  using Index = std::array<int64_t, 4>;

  struct Layout {
    int64_t id = 0;
    Index dims{};
    Index strides{};
    DType type = DType::kFloat32;  ///< A boolean is held as a float.
    bool is_virtual = false;
    bool by_value = false;
    int64_t alignment = 0;

    int64_t offset(const Index& at) const;
    int64_t span() const {
      return offset({dims[0] - 1, dims[1] - 1, dims[2] - 1, dims[3] - 1}) + 1;
    }
  };

 private:
  class Run;

  std::map<std::string, Layout> tensors_;
  nlohmann::json nodes_;
  DType real_ = DType::kFloat32;  ///< The type that the tensor cores multiply.
};

}  // namespace limn::emulator
