#include "emulator/doubles/attention_graph.h"

#include <cudnn.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "emulator/doubles/arithmetic.h"
#include "emulator/doubles/calls.h"

namespace limn::emulator {
namespace {

using Index = AttentionGraph::Index;

template <class Visit>
void for_each_element(const Index& dims, const Visit& visit) {
  Index at{};
  for (at[0] = 0; at[0] < dims[0]; ++at[0]) {
    for (at[1] = 0; at[1] < dims[1]; ++at[1]) {
      for (at[2] = 0; at[2] < dims[2]; ++at[2]) {
        for (at[3] = 0; at[3] < dims[3]; ++at[3]) visit(at);
      }
    }
  }
}

void round_to(DType type, std::vector<float>& values) {
  if (type != DType::kBFloat16 && type != DType::kFloat16) return;
  std::vector<uint16_t> bits(values.size());
  const Tensor rounded{bits.data(), type, {std::ssize(values)}};
  write_floats(values, rounded);
  values = read_floats(rounded);
}

using Pointwise = float (*)(float x, float b, float condition);

const std::map<std::string, Pointwise> kPointwise{
    {"CUDNN_POINTWISE_ADD", [](float x, float b, float) { return x + b; }},
    {"CUDNN_POINTWISE_SUB", [](float x, float b, float) { return x - b; }},
    {"CUDNN_POINTWISE_MUL", [](float x, float b, float) { return x * b; }},
    {"CUDNN_POINTWISE_DIV", [](float x, float b, float) { return x / b; }},
    {"CUDNN_POINTWISE_EXP", [](float x, float, float) { return std::exp(x); }},
    {"CUDNN_POINTWISE_LOG", [](float x, float, float) { return std::log(x); }},
    {"CUDNN_POINTWISE_CMP_LT", [](float x, float b, float) { return x < b ? 1.0F : 0.0F; }},
    {"CUDNN_POINTWISE_CMP_GE", [](float x, float b, float) { return x >= b ? 1.0F : 0.0F; }},
    {"CUDNN_POINTWISE_LOGICAL_AND", [](float x, float b, float) { return x * b; }},
    {"CUDNN_POINTWISE_BINARY_SELECT",
     [](float x, float b, float condition) { return condition != 0 ? x : b; }}};

}  // namespace

int64_t AttentionGraph::Layout::offset(const Index& at) const {
  return at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3];
}

/// One execution.
class AttentionGraph::Run {
 public:
  Run(const AttentionGraph& graph, VariantPack addresses)
      : graph_(&graph), addresses_(std::move(addresses)) {
    for (const auto& [name, layout] : graph.tensors_) {
      if (layout.is_virtual) continue;
      require(addresses_.contains(layout.id), CUDNN_STATUS_BAD_PARAM, "a tensor has no address");
      if (layout.by_value) {
        held_.emplace(name, Held{&layout, read_floats(memory_of(layout))});
      } else {
        require_on_device(memory_of(layout), layout.alignment);
      }
    }
  }

  void run() {
    for (const nlohmann::json& node : graph_->nodes_) {
      const std::string kind = node.at("operation");
      const Layout& layout = graph_->tensors_.at(node.at(node.contains("matC") ? "matC" : "Y"));
      // What a product leaves out is NaN here, since cuDNN promises nothing about it.
      Held out{&layout, std::vector<float>(layout.span(), NAN)};
      if (kind == "CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR") {
        multiply(node, out);
      } else if (kind == "CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR") {
        reduce(node, out);
      } else if (kind == "CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR") {
        out.values = input(node, "X").values;
      } else {
        apply(node, out);
      }
      round_to(layout.type, out.values);
      if (!layout.is_virtual) write(out);
      held_.insert_or_assign(std::to_string(layout.id), std::move(out));
    }
  }

 private:
  /// A tensor's values as floats, laid out as it is.
  struct Held {
    const AttentionGraph::Layout* layout;
    std::vector<float> values;

    /// Takes an index into a tensor of `dims`. Where this one is smaller, each of its elements
    /// stands for an equal run, as a head of the keys does.
    float& at(Index index, const Index& dims) {
      for (size_t axis = 0; axis < index.size(); ++axis) {
        const int64_t own = layout->dims[axis];
        if (own != dims[axis]) index[axis] = own == 1 ? 0 : index[axis] * own / dims[axis];
      }
      return values[layout->offset(index)];
    }
  };

  Tensor memory_of(const Layout& layout) const {
    return {addresses_.at(layout.id), layout.type, {layout.span()}};
  }

  Held& input(const nlohmann::json& node, const char* role) {
    const std::string name = node.at(role);
    if (const auto found = held_.find(name); found != held_.end()) return found->second;
    const Layout& layout = graph_->tensors_.at(name);
    require_emulated(!layout.is_virtual, "nodes that come after their inputs");
    const Tensor memory = memory_of(layout);
    Held read{&layout,
              layout.type == DType::kInt32
                  ? std::vector<float>(memory.as<int32_t>(), memory.as<int32_t>() + layout.span())
                  : read_floats(memory)};
    return held_.emplace(name, std::move(read)).first->second;
  }

  void write(const Held& out) const {
    const Layout& layout = *out.layout;
    require_emulated(layout.strides[3] == 1, "results with contiguous rows");
    for_each_element({layout.dims[0], layout.dims[1], layout.dims[2], 1}, [&](const Index& row) {
      const int64_t first = layout.offset(row);
      write_floats(std::span(out.values).subspan(first, layout.dims[3]),
                   memory_of(layout).slice(first, layout.dims[3]));
    });
  }

  void multiply(const nlohmann::json& node, Held& out) {
    Held a = input(node, "matA");
    Held b = input(node, "matB");
    round_to(graph_->real_, a.values);
    round_to(graph_->real_, b.values);
    const Index& dims = out.layout->dims;
    for_each_element({dims[0], dims[1], 1, 1}, [&](const Index& matrix) {
      const auto length = [&](const char* role, int64_t whole) {
        return node.contains(role) ? static_cast<int64_t>(input(node, role).values.at(matrix[0]))
                                   : whole;
      };
      const int64_t rows = length("mOverride", dims[2]);
      const int64_t columns = length("nOverride", dims[3]);
      const int64_t depth = length("kOverride", a.layout->dims[3]);
      std::vector<float> sums(rows * columns);
      add_product({&a.at(matrix, dims), rows, depth, a.layout->strides[2], a.layout->strides[3]},
                  {&b.at(matrix, dims), depth, columns, b.layout->strides[2], b.layout->strides[3]},
                  sums.data());
      for (int64_t i = 0; i < rows * columns; ++i)
        out.at({matrix[0], matrix[1], i / columns, i % columns}, dims) = sums[i];
    });
  }

  void reduce(const nlohmann::json& node, Held& out) {
    const bool sums = node.at("reductionOp") == "CUDNN_REDUCE_TENSOR_ADD";
    require_emulated(sums || node.at("reductionOp") == "CUDNN_REDUCE_TENSOR_MAX",
                     "sums and maxima");
    Held& x = input(node, "X");
    const Index& dims = x.layout->dims;
    std::ranges::fill(out.values, sums ? 0 : -INFINITY);
    for_each_element(dims, [&](const Index& at) {
      float& total = out.at(at, dims);
      total = sums ? total + x.at(at, dims) : std::max(total, x.at(at, dims));
    });
  }

  void apply(const nlohmann::json& node, Held& out) {
    const Index& dims = out.layout->dims;
    const std::string mode = node.value("pointwiseMode", "");
    if (mode == "CUDNN_POINTWISE_GEN_INDEX") {
      const size_t axis = node.at("axis");
      return for_each_element(
          dims, [&](const Index& at) { out.at(at, dims) = static_cast<float>(at.at(axis)); });
    }
    require_emulated(kPointwise.contains(mode), "the pointwise operations of attention");
    const Pointwise function = kPointwise.at(mode);
    Held& x = input(node, "X");
    Held& b = node.contains("B") ? input(node, "B") : x;
    Held& condition = node.contains("T") ? input(node, "T") : x;
    for_each_element(dims, [&](const Index& at) {
      out.at(at, dims) = function(x.at(at, dims), b.at(at, dims), condition.at(at, dims));
    });
  }

  const AttentionGraph* graph_;
  VariantPack addresses_;
  std::map<std::string, Held> held_;
};

AttentionGraph::AttentionGraph(const nlohmann::json& graph) : nodes_(graph.at("nodes")) {
  for (const nlohmann::json& tensor : graph.at("tensors")) {
    const std::string type = tensor.at("dataType");
    const Layout layout{.id = std::stoll(tensor.at("name").get<std::string>()),
                        .dims = tensor.at("dim"),
                        .strides = tensor.at("stride"),
                        .type = type == "CUDNN_DATA_INT32"     ? DType::kInt32
                                : type == "CUDNN_DATA_BOOLEAN" ? DType::kFloat32
                                                               : real_type(type),
                        .is_virtual = tensor.at("isVirtual"),
                        .by_value = tensor.at("isByValue"),
                        .alignment = tensor.at("ptrAlignment")};
    if (size_of(layout.type) == 2) real_ = layout.type;
    tensors_.emplace(tensor.at("name"), layout);
  }
}

std::function<void()> AttentionGraph::bind(const VariantPack& addresses) const {
  // The scalars are read now, and each launch starts from a copy.
  return [start = Run(*this, addresses)] { Run(start).run(); };
}

}  // namespace limn::emulator
