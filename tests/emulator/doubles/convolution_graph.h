#pragma once

#include <nlohmann/json_fwd.hpp>

#include <vector>

#include "emulator/doubles/convolution.h"
#include "emulator/doubles/planned_graph.h"

namespace limn::emulator {

/// One convolution, and after a forward one perhaps a residual, a bias and a ReLU.
class ConvolutionGraph final : public PlannedGraph {
 public:
  /// Refuses a graph that holds anything else.
  ConvolutionGraph(const nlohmann::json& graph, bool uses_tensor_cores);

  std::function<void()> bind(const VariantPack& addresses) const override;

 private:
  struct Operand {
    int64_t id;
    DType type;
    Shape shape;
    int64_t alignment;

    Tensor in(const VariantPack& addresses) const { return {addresses.at(id), type, shape}; }
  };

  static Operand parse_operand(const nlohmann::json& tensor);
  std::vector<Operand> operands() const;
  void run(const VariantPack& addresses) const;

  Convolution convolution_{};
  Convolution::Values (Convolution::*pass_)(const Convolution::Values&,
                                            const Convolution::Values&) const = nullptr;
  Operand first_{};
  Operand second_{};
  Operand result_{};
  std::vector<Operand> addends_;
  bool relu_ = false;
  bool uses_tensor_cores_;
};

}  // namespace limn::emulator
