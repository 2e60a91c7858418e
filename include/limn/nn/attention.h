#pragma once

#include <cstdint>
#include <string>

#include "limn/nn/layers.h"

namespace limn::nn {

/// What queries attend to. Both hold [groups, kv_length, width], in any shape.
struct KeyValues {
  Value keys;
  Value values;
  int64_t kv_length = 0;
  /// If set, each group has room for this many positions, of which `kv_length` are filled.
  int64_t capacity = 0;
};

/// Which keys each query may attend to. Both are optional: see `ops::AttentionInputs`.
struct AttentionMask {
  Tensor groups;
  Tensor causal_positions;
};

struct Attended {
  Value result;
  Temporary weights;  ///< fp32 [rows, heads, kv_length]
};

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

  MultiHeadAttention(const Scope& scope, const Names& names, int64_t width, int64_t heads);

  KeyValues project_keys_and_values(Tape& tape, const Value& input, int64_t kv_length) const {
    return {key_(tape, input), value_(tape, input), kv_length};
  }
  Attended operator()(Tape& tape, const Value& input, const KeyValues& memory,
                      const AttentionMask& mask = {}) const;

 private:
  Linear query_;
  Linear key_;
  Linear value_;
  Linear output_;
  int64_t heads_;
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
