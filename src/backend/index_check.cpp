#include "limn/backend/index_check.h"

#include <fmt/format.h>

#include "limn/core/error.h"

namespace limn {
namespace {

void require_range(Backend& backend, const Tensor& indices, int64_t lowest, int64_t count) {
  const std::vector<int32_t> values = backend.download<int32_t>(indices);
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] >= lowest && values[i] < count) continue;
    throw Error(fmt::format(
        "index {} is {}, but must be from 0 to {}; limn checks every label before it starts, so "
        "this is a bug or a failing card: run limn doctor, and please report this message",
        i, values[i], count - 1));
  }
}

}  // namespace

void check_indices(Backend& backend, const ops::Op& op) {
  if (const auto* gather = std::get_if<ops::GatherRows>(&op)) {
    require_range(backend, gather->indices, ops::kNone, gather->table.rows());
  } else if (const auto* sum = std::get_if<ops::SegmentSumRows>(&op)) {
    require_range(backend, sum->indices, ops::kNone, sum->out.rows());
  } else if (const auto* loss = std::get_if<ops::SoftmaxCrossEntropy>(&op)) {
    require_range(backend, loss->targets, ops::kNone, loss->classes);
  } else if (const auto* ctc = std::get_if<ops::Ctc>(&op)) {
    require_range(backend, ctc->labels, ops::kNone, ctc->classes);
    require_range(backend, ctc->strip.owners, ops::kNone, ctc->strip.lines());
  } else if (const auto* look = std::get_if<ops::Attention>(&op)) {
    const ops::AttentionInputs& in = look->in;
    if (in.groups) require_range(backend, in.groups, ops::kNone, in.group_count());
    for (int64_t group = 0; in.slots && group < in.group_count(); ++group) {
      const Tensor of_group = in.slots.slice(group, 1).reshape({in.slots.columns()});
      require_range(backend, of_group.slice(0, in.filled), ops::kNone, in.keys.rows());
    }
    if (in.causal_positions)
      require_range(backend, in.causal_positions, ops::kNone, in.kv_length());
    if (in.lengths) require_range(backend, in.lengths, 1, in.kv_length() + 1);
  } else if (const auto* additive = std::get_if<ops::AdditiveAttention>(&op)) {
    require_range(backend, additive->in.groups, ops::kNone, additive->in.keys.shape[0]);
  } else if (const auto* ban = std::get_if<ops::BanWords>(&op)) {
    if (ban->history) require_range(backend, ban->history, 0, ban->log_probs.columns());
  } else if (const auto* crop = std::get_if<ops::PrepareImages>(&op)) {
    require_range(backend, crop->corners, 0, crop->pixels.columns() - crop->out.shape[1] + 1);
  }
}

}  // namespace limn
