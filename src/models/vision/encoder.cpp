#include "limn/models/encoder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "limn/core/error.h"

namespace limn {

double EncoderSpec::option(const std::string& key) const {
  return (config.contains(key) ? config : rules.options).at(key);
}

EncoderSpec recognize_encoder(const TensorShapes& file) {
  std::vector<std::string> known;
  for (const EncoderFamily& family : encoder_families()) {
    if (std::optional<EncoderSpec> spec = family.recognize(file)) return *spec;
    known.push_back(family.description);
  }
  throw Error(fmt::format("its tensors are not those of {}", fmt::join(known, "; nor of ")));
}

EncoderSpec random_encoder(const std::string& name, double width, int crop_size) {
  std::vector<std::string> known;
  for (const EncoderFamily& family : encoder_families()) {
    if (std::ranges::count(family.random_names, name) > 0)
      return family.make_random(name, width, crop_size);
    known.insert(known.end(), family.random_names.begin(), family.random_names.end());
  }
  throw UsageError(fmt::format("``cnn_model`` random:NAME takes one of {}, not '{}'",
                               fmt::join(known, ", "), name));
}

std::unique_ptr<Encoder> make_encoder(const EncoderSpec& spec, const Encoder::Options& options,
                                      const nn::Scope& scope) {
  std::unique_ptr<Encoder> encoder = spec.build(spec, options, scope);
  if (spec.tensors.empty()) return encoder;
  const auto refuse = [&](const std::string& fault) {
    throw Error(
        fmt::format("the encoder's weights look like those of a {}, but {}; they are damaged, or "
                    "of a variant that limn lacks",
                    spec.name, fault));
  };
  TensorShapes unused = spec.tensors;
  for (const nn::Parameter* parameter : scope.parameters()) {
    const std::string name = parameter->name.substr(scope.prefix().size());
    const auto found = unused.extract(name);
    if (found.empty()) refuse("have no " + name);
    if (found.mapped() != parameter->file_shape) {
      refuse(fmt::format("{} is {} and not {}", name, to_string(found.mapped()),
                         to_string(parameter->file_shape)));
    }
  }
  if (!unused.empty()) refuse("also have " + unused.begin()->first);
  return encoder;
}

const Shape& shape_in(const TensorShapes& file, const std::string& name, int rank) {
  const auto found = file.find(name);
  if (found != file.end() && found->second.rank() == rank && found->second.elements() > 0)
    return found->second;
  throw Error(fmt::format(
      "it has no {} of {} dimensions, so it is damaged, or of a variant that limn lacks", name,
      rank));
}

int64_t scaled_channels(int64_t full, double width) {
  return 8 * std::max<int64_t>(1, std::llround(static_cast<double>(full) * width / 8));
}

}  // namespace limn
