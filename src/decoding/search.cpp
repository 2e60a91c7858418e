#include "limn/decoding/search.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "lattice.h"
#include "limn/nn/shaping.h"
#include "sampler.h"

namespace limn {
namespace {

/// Looking makes a GPU wait, so there a caption of the usual length is made without one look.
constexpr int kWordsBetweenLooksOnGpu = 16;

std::vector<int64_t> beam_widths(const SearchOptions& options, int64_t choices) {
  std::vector<int64_t> widths{choices};
  while (std::ssize(widths) < options.max_length) {
    widths.push_back(std::min<int64_t>(widths.back() * choices, options.beam_size));
  }
  return widths;
}

Tensor flat(const Tensor& tensor) { return tensor.reshape({tensor.elements()}); }

/// All that the hypotheses remember.
class Hypotheses {
 public:
  Hypotheses(nn::Device& device, std::span<const SearchMember> members)
      : tape_(device), members_(members) {
    for (const SearchMember& member : members)
      states_.push_back(member.decoder->start(tape_, member.images));
  }

  /// Returns each member's logits.
  std::vector<nn::Value> read(const Tensor& words) {
    std::vector<nn::Value> logits;
    logits.reserve(members_.size());
    for (size_t i = 0; i < members_.size(); ++i)
      logits.push_back(members_[i].decoder->step(tape_, words, states_[i]).logits);
    return logits;
  }

  void follow(const Tensor& parents) {
    for (Decoder::State& state : states_) {
      for (nn::Value& part : state.of_hypotheses) move(part, parents);
    }
    move(history_, parents);
  }

  const nn::Value& history() const { return history_; }
  void add_to_history(const Tensor& words) {
    const nn::Value column({words.reshape({words.elements(), 1})});
    history_ = history_ ? nn::concat_columns(tape_, {history_, column}) : column;
  }

 private:
  void move(nn::Value& rows, const Tensor& parents) const {
    if (!rows) return;
    nn::Device& device = tape_.device();
    const nn::Value moved(
        device.temporary(rows.tensor().type, rows.shape().with(0, parents.elements())));
    device.run(ops::GatherRows{.table = rows.tensor(), .indices = parents, .out = moved.tensor()});
    rows = moved;
  }

  nn::Tape tape_;
  std::span<const SearchMember> members_;
  std::vector<Decoder::State> states_;
  nn::Value history_;
};

/// Each of an image's samples has been a beam of its own.
std::vector<std::vector<Hypothesis>> by_image(std::vector<std::vector<Hypothesis>> beams,
                                              int64_t beams_each) {
  std::vector<std::vector<Hypothesis>> images(beams.size() / beams_each);
  for (size_t i = 0; i < beams.size(); ++i)
    std::ranges::move(beams[i], std::back_inserter(images[i / beams_each]));
  return images;
}

}  // namespace

std::string to_string(const SearchOptions& options) {
  std::string text = options.beam_size > 1 ? fmt::format("beam {}", options.beam_size) : "greedy";
  if (options.sample) {
    text = fmt::format("sampling at temperature {}", options.temperature);
    if (options.top_k > 0) text += fmt::format(", top-k {}", options.top_k);
    if (options.top_p < 1) text += fmt::format(", top-p {}", options.top_p);
  } else if (options.beam_size > 1 && options.length_penalty != 0) {
    text += fmt::format(", length penalty {}", options.length_penalty);
  }
  if (options.no_repeat_trigrams) text += ", no repeated trigrams";
  if (options.banned_word != ops::kNone) text += ", no UNK";
  return text;
}

std::vector<std::vector<Hypothesis>> search(nn::Device& device,
                                            std::span<const SearchMember> members, int32_t classes,
                                            const SearchOptions& options, const Draws& draws) {
  const int64_t beams_each = options.sample ? options.n_best : 1;
  const int64_t beams = members[0].images.count() * beams_each;
  const int32_t boundary = classes - 1;
  const int stride = device.info().is_gpu ? kWordsBetweenLooksOnGpu : 1;
  const Sampler sampler(device, classes, options, draws.key, draws.first_image * beams_each, beams);
  Lattice lattice(device, beams, beam_widths(options, sampler.count()), boundary,
                  {static_cast<size_t>(options.n_best / beams_each), options.length_penalty});

  Hypotheses hypotheses(device, members);
  if (beams_each > 1) {
    std::vector<int32_t> images(beams);
    for (int64_t i = 0; i < beams; ++i) images[i] = static_cast<int32_t>(i / beams_each);
    hypotheses.follow(device.upload(images));
  }
  const Temporary starts = device.upload(std::vector(beams, boundary));
  Lattice::Level last{.words = starts};
  for (int position = 0;; ++position) {
    const Sampler::Choices choices =
        sampler.choose(hypotheses.read(flat(last.words)), hypotheses.history(), position);
    const Lattice::Level next = lattice.level(position);
    device.run(ops::ExtendBeams{.scores = last.scores,
                                .words = last.words,
                                .choices = choices.words,
                                .log_probs = choices.log_probs,
                                .next_scores = next.scores,
                                .next_words = next.words,
                                .parents = next.parents,
                                .end = boundary});
    const bool look = (position + 1) % stride == 0 || position + 1 == options.max_length;
    if (look && lattice.read_through(position))
      return by_image(lattice.best_captions(), beams_each);
    if (sampler.count() > 1) hypotheses.follow(flat(next.parents));
    if (options.no_repeat_trigrams) hypotheses.add_to_history(next.words);
    last = next;
  }
}

}  // namespace limn
