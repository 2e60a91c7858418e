#include "prompt_packing.h"

#include <algorithm>
#include <map>

namespace limn {
namespace {

/// Adds a row for `token`, and returns its index.
int32_t add_row(TokenRows& rows, int32_t token, int32_t image_row, int64_t position,
                int64_t sequence) {
  rows.tokens.push_back(token == kImageRow ? ops::kNone : token);
  rows.image_rows.push_back(token == kImageRow ? image_row : ops::kNone);
  rows.positions.push_back(static_cast<int32_t>(position));
  rows.sequences.push_back(static_cast<int32_t>(sequence));
  return static_cast<int32_t>(rows.tokens.size()) - 1;
}

/// A GPU replays a graph for each shape, so it gains from having only a few.
void pad(PackedAnswers& packed, const DeviceInfo& device) {
  const int64_t rows = round_up(std::ssize(packed.tokens), device.tile);
  for (auto* column : {&packed.tokens, &packed.image_rows, &packed.sequences, &packed.places})
    column->resize(rows, ops::kNone);
  packed.positions.resize(rows);
  packed.weights.resize(round_up(packed.target_count, device.tile));
  for (auto* column : {&packed.output_rows, &packed.targets})
    column->resize(packed.weights.size(), ops::kNone);
}

}  // namespace

PackedAnswers pack_answers(std::span<const Answer> answers, int64_t rows_per_source, int32_t eos,
                           const DeviceInfo& device) {
  PackedAnswers packed;
  for (const Answer& answer : answers)
    packed.length =
        std::max(packed.length, std::ssize(answer.prompt) + std::ssize(answer.target.tokens));
  packed.length = round_up(packed.length, device.tile);
  packed.sequence_rows.resize(answers.size() * packed.length, ops::kNone);

  std::map<int32_t, int64_t> first_of_source;
  for (int64_t sequence = 0; sequence < std::ssize(answers); ++sequence) {
    const auto& [prompt, target] = answers[sequence];
    const std::span<int32_t> own =
        std::span(packed.sequence_rows).subspan(sequence * packed.length);
    const int64_t first = first_of_source.try_emplace(target.source, sequence).first->second;
    const int64_t shared =
        first == sequence
            ? 0
            : std::ranges::mismatch(prompt, answers[first].prompt).in1 - prompt.begin();
    std::copy_n(&packed.sequence_rows[first * packed.length], shared, own.begin());

    auto image_row = static_cast<int32_t>(target.source * rows_per_source);
    int64_t position = 0;
    for (const int32_t token : prompt) {
      if (position >= shared) own[position] = add_row(packed, token, image_row, position, sequence);
      image_row += token == kImageRow ? 1 : 0;
      ++position;
    }
    const auto predict = [&](int32_t token) {
      packed.output_rows.push_back(own[position - 1]);
      packed.targets.push_back(token);
      packed.weights.push_back(answers[sequence].target.weight);
    };
    for (const int32_t token : target.tokens) {
      predict(token);
      own[position] = add_row(packed, token, ops::kNone, position, sequence);
      ++position;
    }
    if (target.ended) predict(eos);
    packed.lengths.push_back(static_cast<int32_t>(position));
  }
  for (size_t row = 0; row < packed.tokens.size(); ++row)
    packed.places.push_back(
        static_cast<int32_t>(packed.sequences[row] * packed.length + packed.positions[row]));
  packed.target_count = std::ssize(packed.targets);
  pad(packed, device);
  return packed;
}

TokenRows pack_prompts(const Prompts& prompts) {
  TokenRows packed;
  for (const auto& prompt : prompts)
    packed.length = std::max(packed.length, std::ssize(prompt) - 1);
  int32_t image_row = 0;
  for (int64_t sequence = 0; sequence < std::ssize(prompts); ++sequence) {
    const int64_t length = std::ssize(prompts[sequence]) - 1;
    packed.sequence_rows.insert(packed.sequence_rows.end(), packed.length - length, ops::kNone);
    for (int64_t position = 0; position < length; ++position) {
      const int32_t token = prompts[sequence][position];
      packed.sequence_rows.push_back(add_row(packed, token, image_row, position, sequence));
      image_row += token == kImageRow ? 1 : 0;
    }
  }
  return packed;
}

}  // namespace limn
