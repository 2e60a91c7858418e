#include "limn/runtime/pipeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "limn/core/error.h"
#include "limn/core/parallel.h"
#include "limn/core/prefetcher.h"
#include "limn/core/random.h"
#include "limn/models/model_builder.h"

namespace limn {
namespace {

void require_same_language(const ModelConfig& first, const ModelConfig& other, const Path& file) {
  const auto refuse = [&](const std::string& difference) {
    throw Error(
        fmt::format("``model``: {} {}; train an ensemble's models on the same prepared data",
                    file.string(), difference));
  };
  if (first.family != other.family) refuse("has another ``model_type`` than the first model");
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

ReadRequests read_requests(const Pipeline& pipeline, std::span<const Pipeline::Request> requests,
                           int threads) {
  const int size = pipeline.image_size();
  ReadRequests read{std::vector<std::string>(requests.size())};
  std::vector planes(requests.size(), std::vector<uint8_t>(size_t{3} * size * size));
  parallel_for(std::ssize(requests), threads, [&](int64_t i) {
    try {
      if (const Path* file = std::get_if<Path>(&requests[i])) {
        read_image_planes(*file, size, planes[i]);
      } else {
        image_to_planes(std::get<Image>(requests[i]), size, planes[i]);
      }
    } catch (const Cancelled&) {
      throw;
    } catch (const Error& error) {
      read.errors[i] = error.what();
    }
  });

  std::vector<Example> examples;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (!read.errors[i].empty()) continue;
    examples.push_back(
        {[&planes, i](std::span<uint8_t> to) { std::ranges::copy(planes[i], to.begin()); }, size});
  }
  if (!examples.empty()) read.sources = pipeline.collate(examples);
  return read;
}

/// Scales the weights so that the largest is 255.
std::string as_bytes(const std::vector<float>& weights) {
  const float largest = std::ranges::max(weights);
  std::string bytes;
  for (const float weight : weights)
    bytes += static_cast<char>(largest > 0 ? std::lrint(255 * weight / largest) : 0);
  return bytes;
}

}  // namespace

Pipeline Pipeline::load(const std::vector<Path>& checkpoints, const DeviceSettings& device,
                        const LogSink& log) {
  if (checkpoints.empty()) throw UsageError("``model`` names no file");
  // A mistyped name is reported before any time is spent on opening a GPU.
  std::vector<Path> files;
  files.reserve(checkpoints.size());
  for (const Path& name : checkpoints) files.push_back(find_checkpoint("model", name));

  Pipeline pipeline;
  pipeline.device_ = open_device(device, log);
  pipeline.threads_ = static_cast<int>(device.threads);
  for (const Path& file : files) {
    const ModelBuilder builder =
        saved_model(pipeline.checkpoints_.emplace_back(std::make_shared<Checkpoint>(file, log)));
    if (!pipeline.models_.empty())
      require_same_language(pipeline.models_[0]->config(), *builder.config, file);
    pipeline.models_.push_back(
        pipeline.own_models_.emplace_back(builder.build(*pipeline.device_)).get());
  }
  return pipeline;
}

DecodeOptions Pipeline::default_options() const {
  DecodeOptions options;
  if (!checkpoints_.empty()) assign_accepted(options.saved_fields(), checkpoints_[0]->settings());
  return options;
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
  if (options.batch_size < 1) throw UsageError("``batch_size`` must be at least 1");
  const int64_t batches = ceil_div(std::ssize(requests), options.batch_size);
  Prefetcher<ReadRequests> prefetcher(batches, [&](int64_t index) {
    return read_requests(*this, batch_of(requests, index, options.batch_size), threads_);
  });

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

std::vector<Pipeline::Result> Pipeline::decode(std::span<const Encoded> encoded,
                                               const DecodeOptions& options) {
  const auto length_of = [](const Model* model) { return model->config().max_length; };
  const SearchOptions how =
      options.to_search(tokenizer(), length_of(std::ranges::min(models_, {}, length_of)));
  const SampleSeed seed{Random(options.seed, "sampling").bits(), options.first_source};
  std::vector<Result> results;
  for (std::vector<Hypothesis>& found :
       search(models_[0]->device(), search_problem(models_, encoded), how, seed))
    results.push_back({tokenizer().decode(found[0].tokens), std::move(found)});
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
