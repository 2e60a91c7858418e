#include "config.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "limn/core/error.h"
#include "limn/core/limits.h"
#include "limn/models/registry.h"
#include "limn/text/alphabet.h"

namespace limn {
namespace {

std::vector<std::string> words_in(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

std::vector<int64_t> numbers_in(std::string text, const char* setting, int64_t lowest,
                                int64_t highest) {
  const std::string given = text;
  std::ranges::replace(text, ',', ' ');
  std::vector<int64_t> numbers;
  for (const std::string& word : words_in(text)) {
    const char* end = word.data() + word.size();
    int64_t& number = numbers.emplace_back(-1);
    if (std::from_chars(word.data(), end, number).ptr != end) number = -1;
  }
  if (numbers.empty() || std::ranges::min(numbers) < lowest || std::ranges::max(numbers) > highest)
    throw UsageError(fmt::format("``{}`` takes a list of numbers from {} to {}, not '{}'", setting,
                                 lowest, highest, given));
  return numbers;
}

/// As in Laia, a short list repeats its last entry.
template <class T>
const T& entry_for(const std::vector<T>& list, size_t block) {
  return list[std::min(block, list.size() - 1)];
}

Fields distorter_fields(LineDistorter& d) {
  return {
      {"distort_scale_prob", &d.scale_prob, "How often a line is scaled", 0, 1},
      {"distort_scale_stdv", &d.scale_stdv, "The deviation of the scale's logarithm", 0, 1},
      {"distort_shear_prob", &d.shear_prob, "How often it is slanted", 0, 1},
      {"distort_shear_prec", &d.shear_prec, "The slant's concentration; higher is less", 1e-3},
      {"distort_rotate_prob", &d.rotate_prob, "How often it is turned", 0, 1},
      {"distort_rotate_prec", &d.rotate_prec, "The angle's concentration, for a square", 1e-3},
      {"distort_translate_prob", &d.translate_prob, "How often it is shifted", 0, 1},
      {"distort_translate_stdv", &d.translate_stdv, "The shift's deviation, as a share", 0, 1},
      {"distort_dilate_prob", &d.dilate_prob, "How often its strokes are thickened", 0, 1},
      {"distort_dilate_srate", &d.dilate_srate, "Higher makes that kernel smaller", 0, 1},
      {"distort_dilate_rrate", &d.dilate_rrate, "Higher makes that kernel sparser"},
      {"distort_erode_prob", &d.erode_prob, "How often its strokes are thinned", 0, 1},
      {"distort_erode_srate", &d.erode_srate, "Higher makes that kernel smaller", 0, 1},
      {"distort_erode_rrate", &d.erode_rrate, "Higher makes that kernel sparser"},
      {"distort_grid_prob", &d.grid_prob, "How often its letters are bent on a random grid", 0, 1},
      {"distort_grid_stdv", &d.grid_stdv, "A knot's deviation, as a share of the height", 0, 1},
  };
}

const Alphabet& alphabet_of(const Tokenizer& tokenizer) {
  return dynamic_cast<const Alphabet&>(tokenizer);
}

}  // namespace

ModelFamily line_reader_family() {
  return {.name = "crnn",
          .make_config = []() -> std::shared_ptr<ModelConfig> {
            return std::make_shared<LineReaderConfig>();
          },
          .task = TaskKind::kTranscribe};
}

Fields LineReaderConfig::fields() {
  const auto fixed = [](Field field) { return std::move(field).fixed_in("architecture"); };
  Fields all{
      fixed({"line_height", &line_height, "The height that a line reader scales lines to", 4, 512}),
      fixed({"cnn_num_features", &cnn_num_features,
             "The channels of each of its convolutions, in quotes: \"16 32 64\""}),
      fixed({"cnn_kernel_size", &cnn_kernel_size,
             "Their sides, which are odd. A short list repeats its last entry"}),
      fixed({"cnn_maxpool_size", &cnn_maxpool_size,
             "The pool after each: a side, or width,height, or 0 for none"}),
      fixed(Field{"cnn_type", &cnn_type, "Their activation"}.one_of(
          {"relu", "leakyrelu", "prelu", "rrelu", "tanh", "softplus"})),
      fixed({"cnn_batch_norm", &cnn_batch_norm,
             "Normalise each convolution's channels, over each line by itself"}),
      // The captioner has this flag too, and gives its help.
      {"cnn_dropout", &cnn_dropout, "", 0, kBelowOne},
      {"cnn_dropout_from", &cnn_dropout_from,
       "The first convolution, counting from 1, whose input has ``cnn_dropout``", 1},
      {"cnn_spatial_dropout", &cnn_spatial_dropout, "Drop whole channels of a line, not pixels"},
      fixed(Field{"rnn_type", &rnn_type, "A line reader's recurrent layers"}.one_of(
          {"blstm", "bgru"})),
      fixed({"rnn_num_layers", &rnn_num_layers, "How many there are", 1, 64}),
      fixed({"rnn_num_units", &rnn_num_units, "Their units in each direction", 1, 8192}),
      {"rnn_dropout", &rnn_dropout, "The dropout between them", 0, kBelowOne},
      {"linear_dropout", &linear_dropout, "The dropout after them", 0, kBelowOne},
      fixed({"ctc_shortcut", &ctc_shortcut,
             "The weight of a second loss, straight after the convolutions, which gets them "
             "learning much sooner; 0 is off",
             0, 100}),
      {"adversarial_weight", &adversarial_weight,
       "The share of the gradient that comes from lines which are nudged to raise the loss. It "
       "doubles a step's time",
       0, kBelowOne},
      {"adversarial_epsilon", &adversarial_epsilon, "That nudge, where ink is 1", 0, 1},
  };
  std::ranges::move(distorter_fields(distorter), std::back_inserter(all));
  return all;
}

std::vector<LineReaderConfig::Block> LineReaderConfig::blocks() const {
  const std::vector<int64_t> sides = numbers_in(cnn_kernel_size, "cnn_kernel_size", 1, 31);
  if (cnn_kernel_size.find(',') != std::string::npos)
    throw UsageError(
        "kernels are square, so ``cnn_kernel_size`` takes one side for each, as in \"5 3\"");
  std::vector<std::string> pools = words_in(cnn_maxpool_size);
  if (pools.empty()) pools.emplace_back("0");
  std::vector<Block> all;
  int64_t rows = line_height;
  int64_t columns = 1;
  for (const int64_t features : numbers_in(cnn_num_features, "cnn_num_features", 1, 4096)) {
    const auto pool = numbers_in(entry_for(pools, all.size()), "cnn_maxpool_size", 0, 16);
    all.push_back({features, entry_for(sides, all.size()), std::max<int64_t>(1, pool.front()),
                   std::max<int64_t>(1, pool.back())});
    rows /= all.back().pool_rows;
    columns *= all.back().pool_columns;
    if (all.back().kernel_size % 2 == 0)
      throw UsageError("``cnn_kernel_size`` takes odd numbers, which keep a line's size");
    if (pool.size() > 2)
      throw UsageError("``cnn_maxpool_size`` has spaces between its pools, as in \"2,2 1,2 0\"");
    if (rows == 0 || columns > 256) {
      throw UsageError(
          fmt::format("by convolution {}, ``cnn_maxpool_size`` '{}' leaves nothing of lines whose "
                      "``line_height`` is {} pixels; pool less, or raise that",
                      all.size(), cnn_maxpool_size, line_height));
    }
  }
  return all;
}

int64_t LineReaderConfig::frame_width() const {
  int64_t width = 1;
  for (const Block& block : blocks()) width *= block.pool_columns;
  return width;
}

int64_t LineReaderConfig::widest_line() const {
  constexpr double kRoomToDistort = 1.2;
  const double columns = kRoomToDistort * widest_shape_ * static_cast<double>(line_height);
  return std::max(round_up(std::lrint(columns), frame_width()), most_frames_ * frame_width());
}

ModelOutline LineReaderConfig::outline() const {
  return {.encoder = fmt::format("cnn of {} layers", blocks().size()),
          .decoder = fmt::format("{} of {} layers", rnn_type, rnn_num_layers),
          .input = fmt::format("lines of {} pixels", line_height),
          .encoder_prefix = "",
          .projection_prefix = "",
          .beam_size = 1,
          // The first maps of more lines than this would leave the cache.
          .cpu_batch_size = 4,
          .gpu_batch_size = 32};
}

Example LineReaderConfig::largest_example() const {
  const TextLine blank{static_cast<int>(widest_line()), static_cast<int>(line_height),
                       std::vector<uint8_t>(widest_line() * line_height, 255)};
  std::vector<int32_t> symbols(max_length);
  for (int32_t i = 0; i < max_length; ++i) symbols[i] = 1 + i % (tokenizer->size() - 1);
  return {.targets = {{symbols}}, .read_line = [blank] { return TextLine(blank); }};
}

bool LineReaderConfig::agrees_with(const Field& own, const FieldValue& asked) const {
  return asked == own.value();
}

void LineReaderConfig::resolve(const DataSummary& /*data*/, Progress& /*progress*/) { blocks(); }

void LineReaderConfig::adopt(const DataSummary& data) {
  tokenizer = !tokenizer
                  ? data.tokenizer
                  : std::make_shared<Alphabet>(
                        alphabet_of(*tokenizer).grown_by(alphabet_of(*data.tokenizer).symbols()));
  max_length = data.max_length;
  widest_shape_ = data.widest_line;
  most_frames_ = data.most_frames;
  trained_lines_.insert(data.train_hashes.begin(), data.train_hashes.end());
}

bool LineReaderConfig::has_tokens_of(const DataSummary& data) const {
  const Symbols wanted = alphabet_of(*data.tokenizer).symbols();
  return alphabet_of(*tokenizer).ids_of(wanted).size() == wanted.size();
}

bool LineReaderConfig::has_row_per_token(const std::string& parameter) const {
  return parameter.starts_with("linear.") || parameter.starts_with("shortcut.");
}

void LineReaderConfig::read(const nlohmann::json& metadata, const Checkpoint& /*checkpoint*/) {
  tokenizer =
      std::make_shared<Alphabet>(metadata.at("vocab").get<Symbols>(), metadata.at("gap_name"));
  max_length = read_size(metadata, "max_length", kMaxCaptionLength);
  read_fields(metadata);
  trained_lines_ = metadata.value("trained_lines", trained_lines_);
  if (tokenizer->size() < 2) throw Error("is damaged: it has no symbols");
  blocks();
}

void LineReaderConfig::write(nlohmann::json& metadata) const {
  write_fields(metadata);
  metadata["trained_lines"] = trained_lines_;
  metadata["vocab"] = alphabet_of(*tokenizer).symbols();
  metadata["gap_name"] = alphabet_of(*tokenizer).gap_name();
}

}  // namespace limn
