#pragma once

#include <cstdint>
#include <string>

#include "limn/nn/layers.h"
#include "limn/nn/rotary.h"

namespace limn::nn {

/// What queries attend to. Both hold [groups, kv_length, kv_width], as rows of `kv_width`.
struct KeyValues {
  Value keys;
  Value values;
  int64_t kv_length = 0;
  /// For a key-value cache: the row at each position of each group, as `ops::AttentionInputs` has
  /// it.
  Tensor slots;
};

/// Which keys each query may attend to. Both are optional: see `ops::AttentionInputs`.
struct AttentionMask {
  Tensor groups;
  Tensor causal_positions;
};

struct Attended {
  Value result;
  Temporary weights;  ///< fp32 [rows, heads, kv_length], if they were asked for
};

/// Scaled dot-product attention, without any projection.
Value attend(Tape& tape, const Value& queries, const KeyValues& memory, int64_t heads);

/// Vaswani et al., 2017.
class MultiHeadAttention {
 public:
  /// The prefixes of its four linear layers.
  struct Names {
    std::string query;
    std::string key;
    std::string value;
    std::string output;
  };

  struct Options {
    int64_t width = 0;
    int64_t heads = 0;
    int64_t kv_heads = heads;  ///< Fewer give grouped-query attention.
    bool has_bias = true;
    bool returns_weights = false;
  };

  MultiHeadAttention(const Scope& scope, const Names& names, const Options& options);

  /// In both, `angles` are those of rotary position embedding, if the model has that.
  KeyValues project_keys_and_values(Tape& tape, const Value& input, int64_t kv_length,
                                    const Tensor& angles = {}) const {
    return {rotate(tape, key_(tape, input), angles), value_(tape, input), kv_length};
  }
  Attended operator()(Tape& tape, const Value& input, const KeyValues& memory,
                      const AttentionMask& mask = {}, const Tensor& angles = {}) const;

 private:
  Linear query_;
  Linear key_;
  Linear value_;
  Linear output_;
  Options options_;
};

/// Bahdanau et al., 2015. The values are the input rows themselves, without a projection.
class AdditiveAttention {
 public:
  AdditiveAttention(const Scope& scope, const std::string& name, int64_t query_width,
                    int64_t width);

  KeyValues project_keys_and_values(Tape& tape, const Value& input, int64_t kv_length) const {
    return {key_(tape, input), input, kv_length};
  }
  Attended operator()(Tape& tape, const Value& input, const KeyValues& memory,
                      const AttentionMask& mask = {}) const;

 private:
  Linear query_;
  Linear key_;
  Parameter& scorer_;
};

}  // namespace limn::nn
