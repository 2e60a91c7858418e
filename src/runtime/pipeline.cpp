#include "limn/runtime/pipeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <new>
#include "limn/core/error.h"
#include "limn/core/parallel.h"
#include "limn/core/prefetcher.h"
#include "limn/core/random.h"
#include "limn/models/model_builder.h"
#include "limn/models/open_model.h"

namespace limn {
namespace {

void require_same_language(const ModelConfig& first, const ModelConfig& other, const Path& file) {
  const auto refuse = [&](const std::string& difference) {
    throw Error(
        fmt::format("``model``: {} {}; train an ensemble's models on the same prepared data",
                    file.string(), difference));
  };
  if (first.family != other.family) refuse("has another ``model_type`` than the first model");
  if (first.task == TaskKind::kTranscribe)
    throw UsageError("line readers place their symbols differently, so they make no ensemble");
  if (first.tokenizer->tokens() != other.tokenizer->tokens() ||
      first.tokenizer->kind() != other.tokenizer->kind())
    refuse("has another vocabulary than the first model");
  if (first.image_size != other.image_size) {
    refuse(fmt::format("learnt from images of {} pixels, and the first model from {}",
                       other.image_size, first.image_size));
  }
}

struct ReadRequests {
  std::vector<std::string> errors;  ///< For each request.
  std::vector<Batch> sources;       ///< Of the requests that have no error. Empty if all have one.
};

Squares read_squares(const ModelConfig& config, const Pipeline::Request& request, bool with_tiles) {
  try {
    if (const Path* file = std::get_if<Path>(&request))
      return config.cut_into_squares(read_image(*file), with_tiles);
    if (const auto* contents = std::get_if<Pipeline::FileContents>(&request))
      return config.cut_into_squares(decode_image(contents->bytes), with_tiles);
    require_whole(std::get<Image>(request));
    return config.cut_into_squares(std::get<Image>(request), with_tiles);
  } catch (const std::bad_alloc&) {
    throw Error("there is not enough memory to decode it");
  }
}

ReadRequests read_requests(const Pipeline& pipeline, std::span<const Pipeline::Request> requests,
                           const DecodeOptions& options, int threads) {
  ReadRequests read{std::vector<std::string>(requests.size())};
  std::vector<Squares> pictures(requests.size());
  parallel_for(std::ssize(requests), threads, [&](int64_t i) {
    try {
      pictures[i] = read_squares(pipeline.models()[0]->config(), requests[i], options.split_image);
    } catch (const Cancelled&) {
      throw;
    } catch (const Error& error) {
      read.errors[i] = error.what();
    }
  });

  const int size = pipeline.image_size();
  const auto reader = [size](const Image& square) {
    return std::bind_front(image_to_planes, std::cref(square), size);
  };
  std::vector<Example> examples;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (!read.errors[i].empty()) continue;
    Example& example = examples.emplace_back(Example{.read_pixels = reader(pictures[i].whole),
                                                     .image_size = size,
                                                     .prompt = options.prompt,
                                                     .tile_columns = pictures[i].tile_columns});
    for (const Image& tile : pictures[i].tiles) example.tiles.emplace_back(reader(tile));
  }
  if (!examples.empty()) read.sources = pipeline.collate(examples);
  return read;
}

/// Passes messages on, and watches nothing.
class LoggedProgress final : public Progress {
 public:
  explicit LoggedProgress(LogSink sink) : sink_(std::move(sink)) {}
  void log(LogLevel level, std::string_view message) override { sink_(level, message); }

 private:
  LogSink sink_;
};

/// Scales the weights so that the largest is 255.
std::string as_bytes(const std::vector<float>& weights) {
  const float largest = std::ranges::max(weights);
  std::string bytes;
  for (const float weight : weights)
    bytes += static_cast<char>(largest > 0 ? std::lrint(255 * weight / largest) : 0);
  return bytes;
}

}  // namespace

Pipeline Pipeline::load(const std::vector<Path>& models, const DeviceSettings& device,
                        const LogSink& log) {
  auto progress = std::make_shared<LoggedProgress>(log);
  return load(models, device, progress);
}

Pipeline Pipeline::load(const std::vector<Path>& models, const DeviceSettings& device,
                        const std::shared_ptr<Progress>& progress, const std::string& base_model) {
  if (models.empty()) throw UsageError("``model`` names no file");
  Pipeline pipeline;
  // A mistyped name is reported before any time is spent on opening a GPU.
  for (const Path& name : models)
    pipeline.checkpoints_.push_back(open_model({"model", name, base_model}, *progress));
  pipeline.device_ = open_device(device, std::bind_front(&Progress::log, progress));
  pipeline.threads_ = static_cast<int>(device.threads);
  for (const auto& checkpoint : pipeline.checkpoints_) {
    const ModelBuilder builder = saved_model(checkpoint);
    if (!pipeline.models_.empty())
      require_same_language(pipeline.models_[0]->config(), *builder.config, checkpoint->path());
    pipeline.models_.push_back(
        pipeline.own_models_.emplace_back(builder.build(*pipeline.device_)).get());
  }
  return pipeline;
}

DecodeOptions Pipeline::default_options() const {
  DecodeOptions options;
  const ModelOutline outline = models_[0]->config().outline();
  options.beam_size = outline.beam_size;
  options.batch_size =
      models_[0]->device().info().is_gpu ? outline.gpu_batch_size : outline.cpu_batch_size;
  if (!checkpoints_.empty()) assign_accepted(options.saved_fields(), checkpoints_[0]->settings());
  return options;
}

DecodeOptions Pipeline::options_with(const FieldValues& given) const {
  DecodeOptions options = default_options();
  options.change(given);
  require_support(options);
  return options;
}

void Pipeline::require_task(TaskKind task) const {
  const TaskTerms own = terms_of(models_[0]->config().task);
  if (models_[0]->config().task == task) return;
  throw UsageError(fmt::format("this model is a {}, so it can {} but not {}", own.model, own.name,
                               terms_of(task).name));
}

void Pipeline::require_support(const DecodeOptions& options) const {
  if (options.batch_size < 1) throw UsageError("``batch_size`` must be at least 1");
  for (const Model* model : models_) {
    const ModelOutline outline = model->config().outline();
    const auto require = [](bool holds, const char* setting) {
      if (!holds)
        throw UsageError(fmt::format(
            "``{}`` is for a pretrained model, and this one learnt its captions from scratch",
            setting));
    };
    require(options.prompt.empty() || outline.takes_prompts, "prompt");
    require(!options.split_image || outline.takes_tiles, "split_image");
    const int64_t positions = std::max(outline.positions, outline.context);
    if (positions > 0 && options.max_length > positions)
      throw UsageError(fmt::format(
          "``max_length`` is at most {} for this model, which has that many positions", positions));
  }
}

int Pipeline::max_length(const DecodeOptions& options) const {
  if (options.max_length > 0) return static_cast<int>(options.max_length);
  const auto length_of = [](const Model* model) { return model->config().max_length; };
  return std::max(length_of(std::ranges::min(models_, {}, length_of)),
                  options.prompt.empty() ? 0 : kOpenEndedLength);
}

std::vector<Pipeline::Result> Pipeline::run(std::span<const Request> requests,
                                            const DecodeOptions& options,
                                            const std::stop_token& stop) {
  std::vector<Result> results(requests.size());
  run(
      requests, options, [&](size_t index, Result result) { results[index] = std::move(result); },
      stop);
  return results;
}

void Pipeline::run(std::span<const Request> requests, const DecodeOptions& options,
                   const std::function<void(size_t, Result)>& report, const std::stop_token& stop) {
  require_task(TaskKind::kCaption);
  require_support(options);
  // A picture's tiles are a batch in themselves.
  const int64_t batch_size = options.split_image ? 1 : options.batch_size;
  const int64_t batches = ceil_div(std::ssize(requests), batch_size);
  Prefetcher<ReadRequests> prefetcher(batches, [&](int64_t index) {
    return read_requests(*this, batch_of(requests, index, batch_size), options, threads_);
  });

  const nn::Device::StopScope stoppable(models_[0]->device(), stop);
  DecodeOptions of_batch = options;
  for (size_t index = 0; index < requests.size();) {
    ReadRequests read = prefetcher.next();
    if (stop.stop_requested()) throw Cancelled("cancelled");
    std::vector<Result> results;
    if (!read.sources.empty()) results = decode(encode(read.sources), of_batch);
    of_batch.first_source += std::ssize(results);
    auto next = results.begin();
    for (std::string& error : read.errors)
      report(index++, error.empty() ? std::move(*next++) : Result{.error = std::move(error)});
  }
}

const Tokenizer& Pipeline::tokenizer() const { return *models_[0]->config().tokenizer; }

int Pipeline::image_size() const { return models_[0]->config().image_size; }

std::vector<Batch> Pipeline::collate(std::span<const Example> examples) const {
  std::vector<Batch> sources;
  sources.reserve(models_.size());
  for (const Model* model : models_) sources.push_back(model->collate_sources(examples, {}));
  return sources;
}

std::vector<Encoded> Pipeline::encode(std::span<const Batch> sources) {
  std::vector<Encoded> encoded;
  for (size_t i = 0; i < models_.size(); ++i) {
    nn::Device& device = models_[i]->device();
    nn::Tape tape(device);
    encoded.push_back(models_[i]->encode(tape, DeviceBatch(device, sources[i])));
  }
  return encoded;
}

Hypotheses Pipeline::run_search(std::span<const Encoded> encoded, const SearchOptions& options,
                                const SampleSeed& seed) {
  nn::Device& device = models_[0]->device();
  Hypotheses found = search(device, search_problem(models_, encoded), options, seed);
  const auto is_lost = [](const auto& best) { return !std::isfinite(best[0].log_prob); };
  if (device.precision() == DType::kFloat16 && std::ranges::any_of(found, is_lost))
    throw Error("this model overflows fp16, so it has no output; use ``precision`` fp32");
  return found;
}

std::vector<Pipeline::Result> Pipeline::decode(std::span<const Encoded> encoded,
                                               const DecodeOptions& options) {
  if (encoded[0].spans) return decode_frames(encoded[0], options);
  SearchOptions how = options.to_search(tokenizer(), max_length(options));
  const SampleSeed seed{Random(options.seed, "sampling").bits(), options.first_source};
  const auto find_captions = [&](const SearchOptions& rules) {
    std::vector<Result> found;
    for (std::vector<Hypothesis>& best : run_search(encoded, rules, seed)) {
      const bool is_cut = tokenizer().is_subword() && !best[0].ended();
      found.push_back({.text = tokenizer().decode(best[0].tokens),
                       .hypotheses = std::move(best),
                       .is_cut = is_cut});
    }
    return found;
  };
  std::vector<Result> results = find_captions(how);

  // Prose that has not ended one sentence by the model's own limit is caught in a loop.
  const auto loops = [](const Result& result) {
    return result.is_cut && whole_sentences(result.text).empty();
  };
  if (options.max_length == 0 && !how.sample && !how.no_repeat_trigrams &&
      std::ranges::any_of(results, loops)) {
    how.no_repeat_trigrams = true;
    std::vector<Result> again = find_captions(how);
    for (size_t i = 0; i < results.size(); ++i) {
      if (loops(results[i])) results[i] = std::move(again[i]);
    }
  }
  for (Result& result : results) {
    if (options.max_length == 0 && result.is_cut && !loops(result))
      result.text.resize(whole_sentences(result.text).size());
  }
  if (options.first_source < options.attention_maps) add_attention(encoded, results);
  return results;
}

double Pipeline::loss(std::span<const Encoded> encoded, std::span<const TargetRow> targets) {
  nn::Device& device = models_[0]->device();
  std::vector<std::vector<float>> losses;
  for (size_t i = 0; i < models_.size(); ++i) {
    const Batch batch = models_[i]->collate_targets(targets);
    nn::Tape tape(device);
    losses.push_back(device.backend().download<float>(
        models_[i]->loss(tape, encoded[i], DeviceBatch(device, batch), 0)));
    losses.back().resize(batch.tokens);
  }
  // The sum is taken in order and in double precision, so that it does not depend on the device.
  double sum = 0;
  for (size_t token = 0; token < losses[0].size(); ++token) {
    double least = INFINITY;
    for (const auto& of_model : losses) least = std::min<double>(least, of_model[token]);
    double shares = 0;
    for (const auto& of_model : losses) shares += std::exp(least - of_model[token]);
    sum += least - std::log(shares / static_cast<double>(losses.size()));
  }
  return sum;
}

void Pipeline::add_attention(std::span<const Encoded> encoded, std::vector<Result>& results) {
  const auto attending = std::ranges::find_if(encoded, &Encoded::length);
  if (attending == encoded.end()) return;
  Model* model = models_[attending - encoded.begin()];

  std::vector<std::span<const int32_t>> sequences;
  sequences.reserve(results.size());
  for (const Result& result : results) sequences.emplace_back(result.hypotheses[0].tokens);
  const auto maps =
      attention_along(model->device(), search_problem({&model, 1}, {&*attending, 1}), sequences);

  for (size_t source = 0; source < results.size(); ++source) {
    AttentionMaps& attention = results[source].attention;
    std::tie(attention.from, attention.to) = model->attended_span();
    size_t written = 0;
    for (size_t i = 0; i < maps[source].size(); ++i) {
      const std::string so_far = tokenizer().decode(sequences[source].first(i + 1));
      attention.words.push_back(
          {so_far.substr(std::exchange(written, so_far.size())), as_bytes(maps[source][i])});
    }
  }
}

}  // namespace limn
