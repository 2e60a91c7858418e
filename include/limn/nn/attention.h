// Multi-head attention (Vaswani et al., 2017).
#pragma once

#include <cstdint>
#include <string>

#include "limn/nn/key_value_cache.h"
#include "limn/nn/linear.h"

namespace limn::nn {

/// Says how rows form sequences. Unless they are packed, each `length` rows in a row are one
/// sequence. The tensors are int32.
struct Sequences {
  int64_t length = 1;

  // Packed rows see their sequence up to their own position.
  Tensor of_rows;    ///< [rows]: each row's sequence, or kNone.
  Tensor positions;  ///< [rows]
  Tensor rows;       ///< [sequences x length]: the row at each position of each, or kNone.

  /// [rows]: sequence x length + position, or kNone. With this and `lengths`, packed rows are
  /// padded for attention, as cuDNN needs.
  Tensor places;

  Tensor lengths;       ///< [sequences]: the rows after these are padding.
  bool causal = false;  ///< Whether rows that are not packed see only up to their own position.
};

/// Scaled dot-product attention, without any projection. The groups take equal runs of the queries.
Value attend(Tape& tape, const Value& queries, const KeyValues& memory, int64_t heads);

/// The prefixes of an attention's four linear layers.
struct AttentionNames {
  std::string query;
  std::string key;
  std::string value;
  std::string output;
};

struct AttentionSizes {
  int64_t width = 0;
  int64_t heads = 0;
  int64_t kv_heads = heads;  ///< Fewer give grouped-query attention.
  bool has_bias = true;

  int64_t kv_width() const { return width / heads * kv_heads; }
};

class SelfAttention {
 public:
  struct Context {
    Sequences sequences;
    Tensor angles;  ///< For rotary position embedding.
    /// For decoding: the earlier tokens' keys and values. Of `sequences`, only `of_rows` and
    /// `positions` are then read.
    KeyValueCache* cache = nullptr;
    int64_t cache_layer = 0;
  };

  SelfAttention(const Scope& scope, const AttentionNames& names, const AttentionSizes& sizes);
  Value operator()(Tape& tape, const Value& input, const Context& context) const;

 private:
  Value attend_within(Tape& tape, const Value& projected, const Context& context) const;

  AttentionSizes sizes_;
  Linear projection_;  ///< Of the queries, the keys and the values.
  Linear output_;
};

class CrossAttention {
 public:
  struct Source {
    KeyValues memory;     ///< What `project` gave.
    Tensor of_rows;       ///< int32: each query's source, unless the sources take equal runs.
    Tensor of_sequences;  ///< int32: the source of each sequence, where those have `places`.
    Temporary* weights = nullptr;  ///< If set, receives fp32 [rows, heads, source positions].
  };

  CrossAttention(const Scope& scope, const AttentionNames& names, const AttentionSizes& sizes);

  /// Projects an encoder's rows, `length` for each source.
  KeyValues project(Tape& tape, const Value& rows, int64_t length) const {
    return {memory_(tape, rows), length};
  }
  Value operator()(Tape& tape, const Value& input, const Sequences& sequences,
                   const Source& source) const;

 private:
  int64_t heads_;
  Linear query_;
  Linear memory_;  ///< The projection of the keys and the values.
  Linear output_;
};

}  // namespace limn::nn
