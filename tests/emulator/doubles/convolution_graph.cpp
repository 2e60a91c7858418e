#include "emulator/doubles/convolution_graph.h"

#include <cudnn.h>

#include <nlohmann/json.hpp>
#include <tuple>

#include "emulator/doubles/arithmetic.h"
#include "emulator/doubles/calls.h"

namespace limn::emulator {

using Json = nlohmann::json;

ConvolutionGraph::Operand ConvolutionGraph::parse_operand(const Json& tensor) {
  const auto [n, c, h, w] = tensor.at("dim").get<std::array<int64_t, 4>>();
  require_emulated(tensor.at("stride") == Json{h * w * c, 1, w * c, c}, "dense NHWC tensors");
  return {std::stoll(tensor.at("name").get<std::string>()), real_type(tensor.at("dataType")),
          Shape{n, h, w, c}, tensor.at("ptrAlignment").get<int64_t>()};
}

ConvolutionGraph::ConvolutionGraph(const Json& graph, bool uses_tensor_cores)
    : uses_tensor_cores_(uses_tensor_cores) {
  using Pair = std::array<int64_t, 2>;
  std::map<std::string, Operand> tensors;
  for (const Json& tensor : graph.at("tensors")) tensors[tensor.at("name")] = parse_operand(tensor);
  const auto operand = [&](const Json& node, const char* role) {
    return tensors.at(node.at(role));
  };

  const Json& nodes = graph.at("nodes");
  const Json& head = nodes.at(0);
  require_emulated(head.value("mode", "") == "CUDNN_CROSS_CORRELATION" && head.at("alpha") == 1 &&
                       head.at("beta") == 0 && head.at("dilation").get<Pair>() == Pair{1, 1},
                   "plain cross-correlations");
  const Operand x = operand(head, head.contains("dX") ? "dX" : "X");
  const Operand w = operand(head, head.contains("dW") ? "dW" : "W");
  const Operand y = operand(head, head.contains("dY") ? "dY" : "Y");
  require_emulated(x.shape[3] == w.shape[3], "ungrouped convolutions");
  convolution_ = {x.shape, w.shape, y.shape, head.at("pad"), head.at("stride")};
  if (head.contains("dX")) {
    std::tie(pass_, first_, second_, result_) = std::tuple(&Convolution::backward_data, y, w, x);
  } else if (head.contains("dW")) {
    std::tie(pass_, first_, second_, result_) = std::tuple(&Convolution::backward_filter, x, y, w);
  } else {
    std::tie(pass_, first_, second_, result_) = std::tuple(&Convolution::forward, x, w, y);
  }

  for (size_t i = 1; i < nodes.size(); ++i) {
    const std::string mode = nodes[i].value("pointwiseMode", "");
    require_emulated(operand(nodes[i], "X").id == result_.id, "chains of operations");
    if (mode == "CUDNN_POINTWISE_ADD" && !relu_) {
      const Shape& added = addends_.emplace_back(operand(nodes[i], "B")).shape;
      require_emulated(added == result_.shape || added == Shape{1, 1, 1, result_.shape[3]},
                       "residuals, and biases by channel");
    } else {
      require_emulated(mode == "CUDNN_POINTWISE_RELU_FWD", "additions and then a ReLU");
      relu_ = true;
    }
    result_ = operand(nodes[i], "Y");
  }
}

std::vector<ConvolutionGraph::Operand> ConvolutionGraph::operands() const {
  std::vector<Operand> all{first_, second_, result_};
  all.insert(all.end(), addends_.begin(), addends_.end());
  return all;
}

std::function<void()> ConvolutionGraph::bind(const VariantPack& addresses) const {
  for (const Operand& operand : operands()) {
    require(addresses.contains(operand.id), CUDNN_STATUS_BAD_PARAM, "a tensor has no address");
    require_on_device(operand.in(addresses), operand.alignment);
  }
  return [this, addresses] { run(addresses); };
}

void ConvolutionGraph::run(const VariantPack& addresses) const {
  std::vector<float> first = read_floats(first_.in(addresses));
  std::vector<float> second = read_floats(second_.in(addresses));
  if (uses_tensor_cores_) {
    round_to_tf32(first);
    round_to_tf32(second);
  }
  std::vector<float> result = (convolution_.*pass_)(first, second);
  for (const Operand& addend : addends_) {
    const std::vector<float> terms = read_floats(addend.in(addresses));
    for (size_t first_term = 0; first_term < result.size(); first_term += terms.size()) {
      for (size_t k = 0; k < terms.size(); ++k) result[first_term + k] += terms[k];
    }
  }
  if (relu_) {
    for (float& value : result) value = value < 0 ? 0 : value;
  }
  write_floats(result, result_.in(addresses));
}

}  // namespace limn::emulator
