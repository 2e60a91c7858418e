#include "backend/cuda/attention_graph.h"

#include <array>
#include <optional>
#include <utility>

namespace limn::cuda {
namespace {

using Id = AttentionTensor;
/// Groups, heads, rows and columns.
using Dims = std::array<int64_t, 4>;

/// A tensor of the graph.
struct Node {
  Descriptor descriptor;
  Dims dims;
  Dims strides;
};

Dims dense_strides(const Dims& dims) {
  return {dims[1] * dims[2] * dims[3], dims[2] * dims[3], dims[3], 1};
}
Dims swapped(Dims dims) {
  std::swap(dims[2], dims[3]);
  return dims;
}

/// Optional lengths that cut a product short, for each group.
struct ProductLengths {
  std::optional<Node> rows;
  std::optional<Node> columns;
  std::optional<Node> depth;
};

/// Adds operations to a graph. Each returns its result, which is virtual unless one is given.
class GraphBuilder {
 public:
  AttentionGraph graph;

  Node given(Id id, cudnnDataType_t type, const Dims& dims, const Dims& strides) {
    graph.tensors.push_back(id);
    return node(static_cast<int64_t>(id), type, dims, strides);
  }
  Node scalar(Id id) { return given(id, CUDNN_DATA_FLOAT, {1, 1, 1, 1}, {1, 1, 1, 1}); }
  Node inner(const Dims& dims, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return node(next_id_++, type, dims, dense_strides(dims));
  }

  Node product(const Node& a, const Node& b, const ProductLengths& lengths,
               std::optional<Node> out = {}) {
    if (!out) out = inner({a.dims[0], a.dims[1], a.dims[2], b.dims[3]});
    Descriptor operation(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
    operation.set_parts(
        CUDNN_ATTR_OPERATION_MATMUL_DESC,
        {Descriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
             .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
             .finalize()});
    return add(operation, CUDNN_ATTR_OPERATION_MATMUL_CDESC, *out,
               {{CUDNN_ATTR_OPERATION_MATMUL_ADESC, a},
                {CUDNN_ATTR_OPERATION_MATMUL_BDESC, b},
                {CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, lengths.rows},
                {CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, lengths.columns},
                {CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, lengths.depth}});
  }

  Node pointwise(cudnnPointwiseMode_t mode, const Node& x, const std::optional<Node>& b = {},
                 const std::optional<Node>& out = {}) {
    return apply(function(mode, CUDNN_DATA_FLOAT), out ? *out : inner(x.dims), x, b);
  }
  Node compare(cudnnPointwiseMode_t mode, const Node& x, const Node& b) {
    return apply(function(mode, CUDNN_DATA_BOOLEAN), inner(x.dims, CUDNN_DATA_BOOLEAN), x, b);
  }
  /// Each element's index along an axis.
  Node index(const Node& x, int64_t axis, cudnnDataType_t arithmetic) {
    return apply(function(CUDNN_POINTWISE_GEN_INDEX, arithmetic)
                     .set_integers(CUDNN_ATTR_POINTWISE_AXIS, {axis}),
                 inner(x.dims, CUDNN_DATA_INT32), x);
  }
  Node select(const Node& condition, const Node& if_true, const Node& if_false) {
    return apply(function(CUDNN_POINTWISE_BINARY_SELECT, CUDNN_DATA_FLOAT), inner(if_true.dims),
                 if_true, if_false, condition);
  }

  Node reduce(cudnnReduceTensorOp_t how, const Node& x, std::optional<Node> out = {}) {
    if (!out) out = inner({x.dims[0], x.dims[1], x.dims[2], 1});
    Descriptor operation(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR);
    operation.set_parts(
        CUDNN_ATTR_OPERATION_REDUCTION_DESC,
        {Descriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
             .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, how)
             .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
             .finalize()});
    return add(operation, CUDNN_ATTR_OPERATION_REDUCTION_YDESC, *out,
               {{CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x}});
  }

  Node transpose(const Node& x, cudnnDataType_t type) {
    return add(Descriptor(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR),
               CUDNN_ATTR_OPERATION_RESHAPE_YDESC,
               node(next_id_++, type, swapped(x.dims), swapped(x.strides)),
               {{CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x}});
  }

 private:
  static constexpr int64_t kFirstVirtualId = 100;

  static Node node(int64_t id, cudnnDataType_t type, const Dims& dims, const Dims& strides) {
    const bool is_virtual = id >= kFirstVirtualId;
    return {Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
                .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
                .set_integers(CUDNN_ATTR_TENSOR_DIMENSIONS, {dims.begin(), dims.end()})
                .set_integers(CUDNN_ATTR_TENSOR_STRIDES, {strides.begin(), strides.end()})
                .set_integers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
                .set_integers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {kCudnnAlignment})
                .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
                .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN,
                     !is_virtual && id >= static_cast<int64_t>(Id::kScale))
                .finalize(),
            dims, strides};
  }

  static Descriptor function(cudnnPointwiseMode_t mode, cudnnDataType_t arithmetic) {
    return Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
        .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, arithmetic);
  }

  Node apply(Descriptor what, const Node& out, const Node& x, const std::optional<Node>& b = {},
             const std::optional<Node>& condition = {}) {
    Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.set_parts(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {what.finalize()});
    return add(operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, out,
               {{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x},
                {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, b},
                {CUDNN_ATTR_OPERATION_POINTWISE_TDESC, condition}});
  }

  Node add(Descriptor operation, Descriptor::Attribute role, const Node& out,
           std::initializer_list<std::pair<Descriptor::Attribute, std::optional<Node>>> inputs) {
    for (const auto& [name, input] : inputs) {
      if (input) operation.set_parts(name, {input->descriptor});
    }
    graph.operations.push_back(operation.set_parts(role, {out.descriptor}).finalize());
    return out;
  }

  int64_t next_id_ = kFirstVirtualId;
};

class AttentionBuilder : public GraphBuilder {
 public:
  explicit AttentionBuilder(const AttentionProblem& problem) : p_(problem) {
    if (!p_.padded) return;
    query_lengths_ = given(Id::kQueryLengths, CUDNN_DATA_INT32, {p_.groups, 1, 1, 1}, {1, 1, 1, 1});
    key_lengths_ = given(Id::kKeyLengths, CUDNN_DATA_INT32, {p_.groups, 1, 1, 1}, {1, 1, 1, 1});
  }

  void forward() {
    const Node scores =
        mask_future(padded_scores(queries(Id::kQueries, p_.query_stride), keys(Id::kKeys, true)));
    const Node largest = reduce(CUDNN_REDUCE_TENSOR_MAX, scores);
    const Node powers =
        pointwise(CUDNN_POINTWISE_EXP, pointwise(CUDNN_POINTWISE_SUB, scores, largest));
    const Node sums = reduce(CUDNN_REDUCE_TENSOR_ADD, powers);
    // The pattern needs the statistics even where nothing reads them.
    pointwise(
        CUDNN_POINTWISE_ADD, largest, pointwise(CUDNN_POINTWISE_LOG, sums),
        p_.pass == AttentionProblem::Pass::kForward ? by_query(Id::kStatistics) : inner(sums.dims));
    const Node weights = pointwise(CUDNN_POINTWISE_DIV, powers, sums, inner(powers.dims, type_));
    product(weights, keys(Id::kValues), {.rows = query_lengths_, .depth = key_lengths_},
            queries(Id::kOutput, width_));
  }

  void backward() {
    const Node q = queries(Id::kQueries, p_.query_stride);
    const Node k = keys(Id::kKeys, true);
    const Node grad_output = queries(Id::kGradOutput, width_);
    // The pattern has a place for undoing dropout's scale, which is 1 here.
    const Node dots = reduce(CUDNN_REDUCE_TENSOR_ADD, pointwise(CUDNN_POINTWISE_MUL, grad_output,
                                                                queries(Id::kOutput, width_)));
    const Node means = pointwise(CUDNN_POINTWISE_MUL, dots, scalar(Id::kOne), by_query(Id::kMeans));

    const Node log_weights =
        pointwise(CUDNN_POINTWISE_SUB, padded_scores(q, k), by_query(Id::kStatistics));
    const Node weights = pointwise(CUDNN_POINTWISE_EXP, mask_future(log_weights));
    sum_over_queries(weights, grad_output, Id::kGradValues);

    const Node grad_weights =
        product(grad_output, keys(Id::kValues, true), {query_lengths_, key_lengths_});
    const Node centred = pointwise(CUDNN_POINTWISE_SUB, grad_weights, means);
    const Node grad_scores =
        pointwise(CUDNN_POINTWISE_MUL, pointwise(CUDNN_POINTWISE_MUL, centred, weights), scale_);
    sum_over_queries(grad_scores, q, Id::kGradKeys);
    product(grad_scores, transpose(k, CUDNN_DATA_FLOAT),
            {.rows = query_lengths_, .depth = key_lengths_},
            queries(Id::kGradQueries, p_.query_stride));
  }

 private:
  Node queries(Id id, int64_t stride) {
    return given(id, type_, {p_.groups, p_.heads, p_.query_length, p_.head_size},
                 {p_.query_length * stride, p_.head_size, stride, 1});
  }
  Node keys(Id id, bool transposed = false) {
    const Dims dims{p_.groups, p_.kv_heads, p_.kv_length, p_.head_size};
    const Dims strides{p_.kv_length * p_.kv_stride, p_.head_size, p_.kv_stride, 1};
    return given(id, type_, transposed ? swapped(dims) : dims,
                 transposed ? swapped(strides) : strides);
  }
  Node by_query(Id id) {
    const Dims dims{p_.groups, p_.heads, p_.query_length, 1};
    return given(id, CUDNN_DATA_FLOAT, dims, dense_strides(dims));
  }

  Node padded_scores(const Node& q, const Node& k) {
    Node scores =
        pointwise(CUDNN_POINTWISE_MUL, product(q, k, {query_lengths_, key_lengths_}), scale_);
    if (!query_lengths_ || !key_lengths_) return scores;
    const Node in_rows =
        compare(CUDNN_POINTWISE_CMP_LT, index(scores, 2, CUDNN_DATA_INT32), *query_lengths_);
    const Node in_columns =
        compare(CUDNN_POINTWISE_CMP_LT, index(scores, 3, CUDNN_DATA_INT32), *key_lengths_);
    return select(compare(CUDNN_POINTWISE_LOGICAL_AND, in_rows, in_columns), scores,
                  scalar(Id::kPaddingScore));
  }

  Node mask_future(const Node& scores) {
    if (!p_.causal) return scores;
    const Node rows = index(scores, 2, CUDNN_DATA_FLOAT);
    const Node columns = index(scores, 3, CUDNN_DATA_FLOAT);
    return select(compare(CUDNN_POINTWISE_CMP_GE, rows, columns), scores, scalar(Id::kFutureScore));
  }

  /// With grouped heads, each of the queries' heads has a sum of its own, and those are added up.
  void sum_over_queries(const Node& factors, const Node& rows, Id id) {
    const Node by_key = transpose(factors, type_);
    const ProductLengths lengths{.rows = key_lengths_, .depth = query_lengths_};
    if (p_.heads == p_.kv_heads) {
      product(by_key, rows, lengths, keys(id));
    } else {
      const Node by_head = inner({p_.groups, p_.heads, p_.kv_length, p_.head_size}, type_);
      reduce(CUDNN_REDUCE_TENSOR_ADD, product(by_key, rows, lengths, by_head), keys(id));
    }
  }

  const AttentionProblem& p_;
  cudnnDataType_t type_ = cudnn_type(p_.type);
  int64_t width_ = p_.heads * p_.head_size;
  Node scale_ = scalar(Id::kScale);
  std::optional<Node> query_lengths_;
  std::optional<Node> key_lengths_;
};

}  // namespace

AttentionGraph describe_attention(const AttentionProblem& problem) {
  AttentionBuilder builder(problem);
  if (problem.pass == AttentionProblem::Pass::kBackward) {
    builder.backward();
  } else {
    builder.forward();
  }
  return std::move(builder.graph);
}

}  // namespace limn::cuda
