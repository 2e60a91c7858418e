// Every operation that a back end provides, as a struct of named arguments. These structs and
// core/tensor.h are all that the kernels know of the rest of limn.
//
// - "real" means fp32, bf16 or fp16. The real arguments of one op share a type unless it says
//   otherwise. Arithmetic and sums are always fp32 or wider. The CPU back end has no fp16, and bf16
//   only where an op says so.
// - Outputs are overwritten unless `add` is set, and overlap no input unless the op allows it.
// - Tensors are contiguous, except that one marked "strided" may be some columns of a wider one.
// - A tensor is only sure to be aligned to its element size, except in convolutions (16 bytes).
// - Results repeat bit for bit: no op sums in an order that depends on timing.
// - A value that changes from step to step is a tensor, never a scalar field, because a captured
//   CUDA graph freezes its kernels' arguments.
//
// nvcc reads this header, so it stays C++17.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <variant>

#include "limn/core/tensor.h"

namespace limn::ops {

/// The row index or target that marks a row as padding.
constexpr int32_t kNone = -1;

// ---- Basics ----

struct Fill {
  Tensor out;  ///< real
  float value = 0;
};

struct Copy {
  Tensor in;   ///< real
  Tensor out;  ///< real, as many elements; of another type only if one is fp32
  bool add = false;
};

/// Copies `count` columns of each row, and leaves the rest of `out` alone.
struct CopyColumns {
  Tensor in;   ///< real or int32 [rows, any]; strided
  Tensor out;  ///< of the same type [rows, any]
  int64_t in_first = 0;
  int64_t out_first = 0;
  int64_t count = 0;
};

struct Transpose {
  Tensor in;   ///< real [matrices, rows, columns]
  Tensor out;  ///< real [matrices, columns, rows]
};

/// How a CPU may round a product's factors, to multiply them faster. A GPU takes only kExact.
enum class ProductPrecision : uint8_t {
  kExact,
  /// Each run of up to 512 terms is scaled to integers: of 8 bits for `b`, and 8 or 16 for `a`.
  kInt8,
  kBFloat16  ///< This needs a device that `has_bfloat16_products`.
};

/// out = scale a b + bias. On a CPU, `b` may be bf16 beside an fp32 `a`. It is widened exactly, so
/// frozen weights can stay as their file has them. With that, or with a `precision`, `a` may not be
/// transposed nor `b` strided.
struct Gemm {
  Tensor a;     ///< real [m, k], or [k, m] when transposed; strided
  Tensor b;     ///< real [k, n], or [n, k] when transposed; strided
  Tensor bias;  ///< optional [n], of out's type
  Tensor out;   ///< real or fp32 [m, n]; strided
  bool transpose_a = false;
  bool transpose_b = false;
  bool add = false;
  float scale = 1;
  ProductPrecision precision = ProductPrecision::kExact;
};

struct ColumnSum {
  Tensor in;   ///< real [..., columns]; strided
  Tensor out;  ///< fp32 [columns]
  bool add = false;
  Tensor factors;  ///< optional real, of in's shape: each element is first multiplied by its own
};

/// A NaN stays a NaN, so that divergence is noticed.
struct Relu {
  Tensor values;  ///< real, changed in place
};

/// Goes back through a ReLU and, in the same pass, through a max-pool after it and a bias before
/// it.
struct ReluBackward {
  Tensor output;     ///< real, what the ReLU gave
  Tensor gradient;   ///< real, same shape; zeroed in place where the output is not positive
  Tensor grad_bias;  ///< optional fp32 [columns]: receives the sums of that gradient
  bool add = false;  ///< To `grad_bias`.
  /// Optional real [n, h / 2, w / 2, c], for an even h and w: the gradient of kMaxPool2x2 of the
  /// output. `gradient` is then only written.
  Tensor grad_pooled;
};

enum class ActivationFunction : uint8_t {
  kGelu,  ///< The exact GELU: x times the normal distribution's cumulative function of x.
  kSigmoid,
  kTanh,
  kTanhGelu,  ///< The approximation of the GELU by tanh.
  kSoftplus
};

/// out = function(in), element by element. A NaN stays a NaN.
struct Activation {
  Tensor in;   ///< real
  Tensor out;  ///< real, same shape
  ActivationFunction function = ActivationFunction::kGelu;
};

/// Multiplies `gradient` by the function's derivative at `input`.
struct ActivationBackward {
  Tensor input;     ///< real, the forward op's `in`
  Tensor gradient;  ///< real, same shape, changed in place
  ActivationFunction function = ActivationFunction::kGelu;
};

/// out = x sigmoid(x) y (Shazeer, 2020), where x and y are the two halves of a row.
struct SwiGlu {
  Tensor in;   ///< real [rows, 2 n]
  Tensor out;  ///< real [rows, n]
};

struct SwiGluBackward {
  Tensor input;        ///< real [rows, 2 n]
  Tensor grad_output;  ///< real [rows, n]
  Tensor grad_input;   ///< real [rows, 2 n]
};

/// out = a * b, element by element. The same op computes the gradient of either factor.
struct Multiply {
  Tensor a;    ///< real
  Tensor b;    ///< real, same shape
  Tensor out;  ///< real, same shape; may be `a`
};

/// Rotary position embedding (Su et al., 2021). In each head of n columns, it turns the pair of
/// columns (i, i + n / 2) by its row's angle i. The inverse is also the gradient.
struct Rotate {
  Tensor values;  ///< real [rows, heads x n], changed in place; strided
  Tensor angles;  ///< fp32 [rows, n]: the cosines, and then the sines
  bool inverse = false;
};

/// Identifies the random numbers of one op. They are a function of (key, site, row id, column),
/// never of a thread or a row's position, so packing and splitting a batch do not change them.
struct RandomSource {
  Tensor key;      ///< int32 [2], made from the seed and the step
  Tensor row_ids;  ///< int32 [rows]
  uint32_t site = 0;
};

/// Zeroes each element with `probability` and scales the rest up. The backward pass runs the same
/// op on the gradient.
struct Dropout {
  Tensor in;   ///< real [rows, columns]
  Tensor out;  ///< real, same shape; may be `in`
  float probability = 0;
  RandomSource random;
};

// ---- Normalisation ----

/// out = (in - mean) / sqrt(variance + epsilon) * gain * scale + bias + residual, then the ReLU. An
/// absent tensor is left out of the formula.
struct ScaleColumns {
  Tensor in;    ///< real [..., columns]
  Tensor mean;  ///< optional fp32 [columns], as are the next three
  Tensor variance;
  Tensor gain;
  Tensor bias;
  Tensor residual;  ///< optional real, of in's shape
  Tensor out;       ///< real, of in's shape; may be `in`
  float epsilon = 0;
  bool relu = false;
  float scale = 1;
};

/// A batch normalisation's stored statistics and its gain. Each is fp32 [channels].
struct BatchNorm {
  Tensor mean;
  Tensor variance;
  Tensor gain;
  float epsilon = 0;
};

/// The gradient of ScaleColumns as a batch normalisation, in one pass.
struct BatchNormBackward {
  Tensor input;     ///< real [..., channels], as are the next three
  Tensor output;    ///< optional, if there was a ReLU
  Tensor gradient;  ///< the output's on entry, and the residual's on return
  Tensor grad_input;
  BatchNorm norm;
  Tensor grad_gain;  ///< optional fp32 [channels], as is the next
  Tensor grad_bias;
  bool add = false;  ///< To those two.
};

/// Makes the filter and the bias of one convolution that equals a convolution and its
/// normalisation.
struct FoldBatchNorm {
  Tensor filter;  ///< real [channels, r, s, c]
  BatchNorm norm;
  Tensor bias;           ///< fp32 [channels]
  Tensor folded_filter;  ///< real, of the filter's shape
  Tensor folded_bias;    ///< real [channels]
};

/// Normalises each row to mean 0 and variance 1, then applies the gain and the bias.
struct LayerNorm {
  Tensor in;    ///< real [rows, columns]
  Tensor gain;  ///< fp32 [columns]
  Tensor bias;  ///< optional fp32 [columns]
  Tensor out;   ///< real [rows, columns]
  float epsilon = 0;
  bool rms = false;  ///< RMSNorm takes the mean to be 0.
  /// With a residual branch, `sum` receives in + branch_gain * branch, and is what is normalised.
  Tensor branch;       ///< optional real [rows, columns], as is `sum`
  Tensor branch_gain;  ///< optional fp32 [columns]
  Tensor sum;
};

struct LayerNormBackward {
  Tensor input;  ///< real [rows, columns], as are the last three
  Tensor gain;   ///< fp32 [columns]
  Tensor grad_output;
  Tensor grad_input;
  Tensor normalized;  ///< optional: receives the rows before their gain, for the gain's gradient
  float epsilon = 0;
  bool rms = false;
  bool add = false;  ///< To `grad_input`.
};

// ---- Rows ----

/// out[i] = table[indices[i]], or zeros for kNone. On a CPU too, the table may be bf16.
struct GatherRows {
  Tensor table;       ///< real or int32 [entries, columns]
  Tensor indices;     ///< int32 [rows]
  Tensor out;         ///< [rows, columns], of a type that Copy could make of the table's
  int64_t count = 0;  ///< If set, only this many columns are copied, and the rest left alone.

  int64_t copied_columns() const { return count > 0 ? count : out.columns(); }
};

/// The gradient of GatherRows: out[r] is the sum, in order of i, of each in[i] whose index is r.
struct SegmentSumRows {
  Tensor in;       ///< real [rows, columns]
  Tensor indices;  ///< int32 [rows], in any order; kNone rows are left out
  Tensor out;      ///< real or fp32 [entries, columns]
  bool add = false;
};

// ---- Images: activations are [images, height, width, channels] ----

/// Crops, and computes (pixel - mean) / deviation.
struct PrepareImages {
  Tensor pixels;   ///< uint8 [images, 3, size, size]
  Tensor corners;  ///< int32 [images, 2]: each crop's top and left
  Tensor out;      ///< real [images, crop, crop, channels]; channels past the third are zeroed
  std::array<float, 3> mean{};
  std::array<float, 3> deviation{};
};

/// Makes a row of each square patch, so that a ViT's first layer is a product. Pixels past the last
/// whole patch are left out.
struct CutPatches {
  Tensor input;  ///< real [n, h, w, c]
  Tensor out;    ///< real [n, h / side, w / side, side x side x c]
  int64_t side = 0;
};

/// The stride and the padding, which are the same along the height and the width.
struct ConvParams {
  int stride = 1;
  int padding = 0;

  constexpr int64_t output_size(int64_t input, int64_t window) const {
    return (input + int64_t{2} * padding - window) / stride + 1;
  }
};

/// Cross-correlation, then the residual and the bias, then the ReLU, which here may turn a NaN into
/// 0.
struct Conv2d {
  Tensor input;   ///< real [n, h, w, c]
  Tensor filter;  ///< real [k, r, s, c]
  Tensor bias;    ///< optional real [k]
  Tensor out;     ///< real [n, p, q, k]
  ConvParams params;
  bool relu = false;
  /// Also applies kMaxPool2x2, so that `out` is [n, p / 2, q / 2, k]. This needs `relu`, and a
  /// device that `fuses_max_pool`.
  bool fuse_max_pool = false;
  Tensor residual;  ///< optional real, of out's shape; not with a max-pool
};

struct Conv2dBackwardData {
  Tensor grad_output;  ///< real [n, p, q, k]
  Tensor filter;       ///< real [k, r, s, c]
  Tensor grad_input;   ///< real [n, h, w, c]
  ConvParams params;
};

struct Conv2dBackwardFilter {
  Tensor input;        ///< real [n, h, w, c]
  Tensor grad_output;  ///< real [n, p, q, k]
  Tensor grad_filter;  ///< fp32 [k, r, s, c]
  ConvParams params;
  bool add = false;
};

/// Max-pooling ignores padding, propagates a NaN, and gives a tie to the first element in row-major
/// order.
struct Pooling {
  int window = 2;
  ConvParams params;
};

constexpr Pooling kMaxPool2x2{2, {2, 0}};

struct Pool2d {
  Tensor input;  ///< real [n, h, w, c]
  Tensor out;    ///< real [n, p, q, c]
  Pooling pooling;
};

struct Pool2dBackward {
  Tensor input;        ///< real [n, h, w, c]
  Tensor grad_output;  ///< real [n, p, q, c]
  Tensor grad_input;   ///< real [n, h, w, c]
  Pooling pooling;
};

/// Pools to any size, as PyTorch's adaptive average pooling does: cell i of n is the mean of the
/// inputs from floor(i h / n) up to ceil((i + 1) h / n).
struct AveragePool {
  Tensor input;  ///< real [n, h, w, c]
  Tensor out;    ///< real [n, p, q, c]
};

struct AveragePoolBackward {
  Tensor grad_output;  ///< real [n, p, q, c]
  Tensor grad_input;   ///< real [n, h, w, c]
};

// ---- Lines of text ----

/// Lines of any widths lie end to end in one strip of frames, with gaps between them. A frame is
/// the same whole number of columns everywhere in a map.
struct Strip {
  Tensor spans;   ///< int32 [lines, 2]: each line's first frame, and how many it has
  Tensor owners;  ///< int32 [frames]: each frame's line, or kNone in a gap

  int64_t lines() const { return spans.shape[0]; }
  int64_t frames() const { return owners.shape[0]; }
};

/// What follows a convolution of a strip: a normalisation of each channel over its own line, the
/// bias, a leaky ReLU and a max-pool. The pool drops any rows that are left over, propagates a NaN,
/// and gives a tie to the first element in memory.
struct LineBlock {
  Tensor map;  ///< real [1, columns, height, channels]
  Strip strip;
  Tensor gain;     ///< optional fp32 [channels]; without it, nothing is normalised
  Tensor bias;     ///< fp32 [channels]
  Tensor slopes;   ///< optional fp32 [channels], in place of `slope`
  Tensor moments;  ///< with a gain, fp32 [lines, 2, channels]: means, and inverse deviations
  float slope = 0;
  float epsilon = 0;
  int64_t pool_columns = 1;  ///< It divides a frame's columns.
  int64_t pool_rows = 1;

  int64_t frame_columns() const { return map.shape[1] / strip.frames(); }
  Shape pooled_shape() const {
    return {1, map.shape[1] / pool_columns, map.shape[2] / pool_rows, map.shape[3]};
  }
};

struct NormalizeAndPool {
  LineBlock in;     ///< Its `moments` are written.
  Tensor partials;  ///< with a gain, fp32 [frames, 2, channels]: scratch
  Tensor out;       ///< real, of the pooled shape; zeros in the gaps
};

struct NormalizeAndPoolBackward {
  enum Sum : uint8_t { kBias, kGain, kSlope, kSums };

  LineBlock in;
  Tensor grad_output;  ///< real, of the pooled shape; its gaps are not read
  Tensor partials;     ///< fp32 [frames, kSums, channels]: scratch
  Tensor sums;         ///< fp32 [lines, kSums, channels]: each line's share of those gradients
  Tensor grad_map;     ///< real, of the map's shape; zeros in the gaps
};

struct LstmDirection {
  Tensor weights;  ///< real [4 h, h], of the hidden state
  Tensor bias;     ///< fp32 [4 h]
  Tensor gates;    ///< fp32 [frames, 4 h]: the input's products on entry, the activations on return
};

/// Runs along each line from a zero state, forwards and backwards. The gates are as in LstmCell.
struct BidirectionalLstm {
  Strip strip;
  std::array<LstmDirection, 2> directions;
  Tensor cells;   ///< fp32 [frames, 2 h]; its gaps are not written
  Tensor hidden;  ///< real [frames, 2 h]; zeros in the gaps
};

struct BidirectionalLstmBackward {
  Strip strip;
  std::array<LstmDirection, 2> directions;  ///< These and `cells` are as the forward op left them.
  Tensor cells;
  Tensor grad_hidden;                ///< real [frames, 2 h]
  std::array<Tensor, 2> grad_gates;  ///< real [frames, 4 h]; zeros in the gaps
};

/// The loss of connectionist temporal classification (Graves et al., 2006). Class 0 is the blank.
/// A line needs a frame for each label, and one more between equal neighbours.
struct Ctc {
  Tensor log_probs;  ///< fp32 [frames, columns]
  Strip strip;
  Tensor labels;   ///< int32 [lines, most]: each from 1 and below `classes`, and then kNone
  Tensor lattice;  ///< fp32 [2, frames, 2 most + 1]: scratch
  Tensor losses;   ///< fp32 [lines], unweighted
  Tensor weights;  ///< optional fp32 [lines]
  /// With weights, real [frames, columns]: the gradient of the losses' weighted sum, before the
  /// softmax. It has zeros in the gaps and in padded columns.
  Tensor grad_logits;
  int64_t classes = 0;
};

// ---- Attention ----

/// Each query attends to the keys of one group, such as an image's grid or a caption's words. Each
/// head has an equal share of the columns, and its scores are query . key / sqrt(its columns).
/// The weights are never all in memory, and may be rounded to the real type before they are used.
struct AttentionInputs {
  Tensor queries;  ///< real [rows, width]; strided
  /// real [groups, kv_length, kv_width]; strided. In grouped-query attention they have fewer heads
  /// than the queries, and each serves an equal run of the queries' heads.
  Tensor keys;
  Tensor values;  ///< real, of the keys' shape and stride
  int64_t heads = 1;

  /// Optional int32 [rows], in any order; a kNone row gives zeros. If absent, the groups take equal
  /// runs of the rows, which is the layout that cuDNN can run.
  Tensor groups;
  Tensor causal_positions;  ///< optional int32 [rows]: keys after this position are masked
  bool causal = false;      ///< For equal runs: a row's position is its place in its run.
  Tensor lengths;           ///< optional int32 [groups], each at least 1: later keys are masked

  /// For a key-value cache, optional int32 [groups, capacity]. The keys and values are then
  /// [slots, kv_width], and this has the slot of each position, so groups can share slots. kNone
  /// masks a position. The backward op does not take it.
  Tensor slots;
  int64_t filled = 0;  ///< How many of those positions are in use. The rest are never read.

  int64_t group_count() const { return (slots ? slots : keys).shape[0]; }
  int64_t rows_per_group() const { return queries.shape[0] / group_count(); }
  int64_t kv_length() const { return slots ? filled : keys.shape[1]; }
  int64_t head_size() const { return queries.columns() / heads; }
  int64_t kv_heads() const { return keys.columns() / head_size(); }
  bool is_masked() const { return groups || causal_positions || causal || lengths || slots; }
};

struct Attention {
  AttentionInputs in;
  Tensor out;  ///< real [rows, width]: the weighted sum of the values
  /// Optional fp32 [rows, heads], in an order that only the backward op need know. It receives the
  /// logarithm of each softmax's sum.
  Tensor statistics;
  Tensor weights;  ///< optional fp32 [rows, heads, kv_length]: receives the softmax, to be shown
  /// Lets a CPU round both products' factors to integers of 11 bits or more.
  bool may_quantize = false;

  Shape weights_shape() const { return {in.queries.shape[0], in.heads, in.kv_length()}; }
};

struct AttentionBackward {
  AttentionInputs in;
  Tensor output;  ///< These two are as Attention left them.
  Tensor statistics;
  Tensor grad_output;   ///< real [rows, width]
  Tensor grad_queries;  ///< real; these three have the shapes and strides of their inputs
  Tensor grad_keys;
  Tensor grad_values;
};

/// In additive attention (Bahdanau et al., 2015) a score is scorer . tanh(query + key).
struct AdditiveAttentionInputs {
  Tensor queries;  ///< real [rows, width]
  Tensor keys;     ///< real [groups, cells, width]
  Tensor values;   ///< real [groups, cells, width]
  Tensor groups;   ///< int32 [rows], in any order; a kNone row gives zeros
  Tensor scorer;   ///< fp32 [width]

  int64_t cells() const { return keys.shape[1]; }
};

struct AdditiveAttention {
  AdditiveAttentionInputs in;
  Tensor weights;  ///< fp32 [rows, cells]: receives the softmax of the scores
  Tensor out;      ///< real [rows, width]; strided
};

/// The part of the gradient that a recurrence needs at each step.
struct AdditiveAttentionBackward {
  AdditiveAttentionInputs in;
  Tensor weights;       ///< as AdditiveAttention left them
  Tensor grad_output;   ///< real [rows, width]; strided
  Tensor grad_scores;   ///< fp32 [rows, cells]
  Tensor grad_queries;  ///< real [rows, width]
};

/// The rest of the gradient, which can be taken once for the rows of all steps.
struct AdditiveAttentionBackwardKeys {
  AdditiveAttentionInputs in;
  Tensor weights;  ///< These three are as AdditiveAttentionBackward had or left them.
  Tensor grad_output;
  Tensor grad_scores;
  Tensor grad_keys;    ///< real [groups, cells, width]
  Tensor grad_values;  ///< real [groups, cells, width]
  Tensor grad_scorer;  ///< fp32 [groups, cells, width]: each cell's term of the gradient
};

// ---- Decoder ----

/// Gates are in PyTorch's order: input, forget, candidate, output.
struct LstmCell {
  Tensor gates;          ///< fp32 [rows, 4 h]: the products on entry, the activations on return
  Tensor bias;           ///< fp32 [4 h], added before the activations
  Tensor previous_cell;  ///< optional fp32 [rows, h]; zeros if absent
  Tensor cell;           ///< fp32 [rows, h]
  Tensor hidden;         ///< real [rows, h]; strided
};

struct LstmCellBackward {
  Tensor gates;          ///< fp32 [rows, 4 h], as LstmCell left them
  Tensor previous_cell;  ///< optional fp32 [rows, h]
  Tensor cell;           ///< fp32 [rows, h]
  Tensor grad_hidden;    ///< real [rows, h]; strided
  Tensor grad_cell;      ///< fp32 [rows, h]: of `cell` on entry, of `previous_cell` on return
  Tensor grad_gates;     ///< real [rows, 4 h], before the activations
};

/// Computes the loss and its gradient in one pass. In this and every op that has `classes`, only
/// that many columns are read; the rest are padding and may hold anything.
///
/// With `weights`, the logits are replaced by the gradient of the weighted sum of the losses, with
/// zeros in padded columns and rows. Without `weights`, the logits are left alone.
struct SoftmaxCrossEntropy {
  Tensor logits;   ///< real [rows, columns]
  Tensor targets;  ///< int32 [rows], below `classes`, or kNone
  Tensor weights;  ///< optional fp32 [rows]
  Tensor losses;   ///< fp32 [rows], unweighted; 0 for kNone
  int64_t classes = 0;
  /// Label smoothing: this share of each target is spread over all classes. It changes the
  /// gradient, but not `losses`.
  float smoothing = 0;
};

/// out = log(share * softmax(logits)). With `add`, that probability is added to the one that `out`
/// holds, which is how an ensemble is averaged.
struct MixLogProbs {
  Tensor logits;  ///< real [rows, columns]
  Tensor out;     ///< fp32 [rows, columns]
  int64_t classes = 0;
  float share = 1;
  bool add = false;
};

/// Bans `word`, and each word that would repeat a trigram of its row's history, by setting its
/// log-probability to minus infinity.
struct BanWords {
  Tensor log_probs;  ///< fp32 [rows, columns], changed in place
  Tensor history;    ///< optional int32 [rows, length]
  int32_t word = kNone;
};

/// Keeps each row's `count` likeliest classes (top-k), and of those the fewest that hold `mass` of
/// their probability at `temperature` (top-p). Tied classes are kept together. All others are set
/// to minus infinity.
struct TopKTopPFilter {
  Tensor log_probs;  ///< fp32 [rows, columns], changed in place
  int64_t classes = 0;
  int64_t count = 0;
  float mass = 1;
  float temperature = 1;
};

/// Finds each row's k likeliest classes, best first; a tie goes to the lower index. Here and in
/// Sample, indices stay below `classes` even for a row of NaNs.
struct TopK {
  Tensor logits;     ///< real [rows, columns]
  Tensor indices;    ///< int32 [rows, k], k at most `classes`
  Tensor log_probs;  ///< fp32 [rows, k]
  int64_t classes = 0;
  bool normalized = false;  ///< Whether the logits are already log-probabilities.
};

/// Draws from softmax(logits / temperature) as the largest of logit / temperature + Gumbel noise,
/// which needs no running sum and so picks the same class on every back end.
struct Sample {
  Tensor logits;     ///< real [rows, columns]
  Tensor indices;    ///< int32 [rows]
  Tensor log_probs;  ///< fp32 [rows], at temperature 1
  int64_t classes = 0;
  float temperature = 1;
  RandomSource random;
  bool normalized = false;  ///< Whether the logits are already log-probabilities.
};

/// One step of beam search: keeps each image's best continuations of its hypotheses, best first.
/// A tie goes to the earlier choice. A hypothesis whose last word is `end` has finished, so its
/// continuations score minus infinity, as do those with a NaN.
struct ExtendBeams {
  Tensor scores;       ///< optional fp32 [images, beams]; absent before the first word
  Tensor words;        ///< int32 [images, beams] if there are scores: each one's last word
  Tensor choices;      ///< int32 [images * beams, k], as TopK leaves them
  Tensor log_probs;    ///< fp32 [images * beams, k], likewise
  Tensor next_scores;  ///< fp32 [images, kept], with kept at most beams * k
  Tensor next_words;   ///< int32 [images, kept]
  Tensor parents;      ///< int32 [images, kept]: the row of `choices` that each continues
  int32_t end = 0;
};

// ---- Update ----

struct SumSquares {
  Tensor in;   ///< fp32
  Tensor out;  ///< fp32 [1]
  bool add = false;
};

enum class Optimizer : uint8_t {
  kSgd,
  kSgdMomentum,
  kSgdNesterov,
  kAdagrad,
  kRmsprop,
  kAdam,
  kAdamW
};

struct UpdateRule {
  Optimizer optimizer = Optimizer::kAdam;
  float alpha = 0;
  float beta = 0;
  float epsilon = 0;
  /// This multiple of the weight is added to the gradient before clipping. AdamW instead multiplies
  /// it by the learning rate and subtracts it from the weight.
  float weight_decay = 0;
  float clip = 0;      ///< The gradient is clamped to plus or minus this.
  float l1_decay = 0;  ///< This multiple of the weight's sign is added before clipping.
  float max_norm = 0;  ///< Unless 0, the whole gradient is first clipped to this L2 norm.

  constexpr bool is_adam() const {
    return optimizer == Optimizer::kAdam || optimizer == Optimizer::kAdamW;
  }
  /// Whether the rule keeps Adam's first moment or SGD's velocity.
  constexpr bool uses_momentum() const {
    return optimizer == Optimizer::kSgdMomentum || optimizer == Optimizer::kSgdNesterov ||
           is_adam();
  }
  /// Whether the rule keeps a running sum or mean of squared gradients.
  constexpr bool uses_squares() const {
    return optimizer == Optimizer::kAdagrad || optimizer == Optimizer::kRmsprop || is_adam();
  }
};

/// Applies weight decay, clipping, the update and the rounding to 16 bits in one pass over a flat
/// buffer of parameters.
struct OptimizerStep {
  Tensor weights;   ///< fp32 [n], changed in place
  Tensor gradient;  ///< fp32 [n]
  Tensor momentum;  ///< fp32 [n] if the rule uses it, changed in place
  Tensor squares;   ///< fp32 [n] if the rule uses it, changed in place
  Tensor rounded;   ///< optional bf16 or fp16 [n], receives the new weights
  Tensor rate;      ///< fp32 [1]; for Adam, with the bias correction already in it
  Tensor guard;     ///< fp32 [1], the gradient's squared norm; the step is skipped unless finite
  UpdateRule rule;
  Tensor plain_rate;  ///< for AdamW, fp32 [1]: without the bias correction
  Tensor loss_scale;  ///< optional fp32 [1], by which the gradient and its norm are too large
};

/// Dynamic loss scaling (Micikevicius et al., 2018). The scale halves after a gradient that is not
/// finite, down to 1, and doubles after `interval` steps without one.
struct UpdateLossScale {
  enum Entry : uint8_t { kNextScale, kGoodSteps, kLastScale, kEntries };

  Tensor state;  ///< fp32 [kEntries], changed in place
  Tensor guard;  ///< fp32 [1], as OptimizerStep has it
  float interval = 0;
};

using Op =
    std::variant<Fill, Copy, CopyColumns, Transpose, Gemm, ColumnSum, Relu, ReluBackward,
                 Activation, ActivationBackward, SwiGlu, SwiGluBackward, Multiply, Rotate, Dropout,
                 ScaleColumns, BatchNormBackward, FoldBatchNorm, LayerNorm, LayerNormBackward,
                 GatherRows, SegmentSumRows, PrepareImages, CutPatches, Conv2d, Conv2dBackwardData,
                 Conv2dBackwardFilter, Pool2d, Pool2dBackward, AveragePool, AveragePoolBackward,
                 NormalizeAndPool, NormalizeAndPoolBackward, BidirectionalLstm,
                 BidirectionalLstmBackward, Ctc, Attention, AttentionBackward, AdditiveAttention,
                 AdditiveAttentionBackward, AdditiveAttentionBackwardKeys, LstmCell,
                 LstmCellBackward, SoftmaxCrossEntropy, MixLogProbs, BanWords, TopKTopPFilter, TopK,
                 Sample, ExtendBeams, SumSquares, OptimizerStep, UpdateLossScale>;

/// Throws unless the shapes and types are as declared above and no tensor is empty.
void check(const Op& op);
/// Describes the op for a message, as in "copy(in fp32[80, 512], out bf16[80, 512])".
std::string describe(const Op& op);
/// The total size of the tensors that the op reads or writes in full.
size_t bytes_touched(const Op& op);
/// Hashes the op's kind and its tensors' places and shapes, but not its other fields.
uint64_t hash_tensors(const Op& op, uint64_t seed);

}  // namespace limn::ops
