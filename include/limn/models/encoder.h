#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "limn/models/dropout_sites.h"
#include "limn/nn/tape.h"
#include "limn/weights/tensor_file.h"

namespace limn {

class Encoder {
 public:
  struct Options {
    int crop_size = 0;
    float dropout = 0;
  };

  struct Sizes {
    int64_t vector = 0;
    int64_t grid_side = 0;
    int64_t grid_channels = 0;
  };

  struct Features {
    nn::Value vector;  ///< [images, vector]
    nn::Value grid;    ///< [images, grid_side, grid_side, grid_channels]
  };

  virtual ~Encoder() = default;
  virtual Sizes sizes() const = 0;
  /// From [images, crop, crop, channels]. `image_ids` name rows for dropout.
  virtual Features forward(nn::Tape& tape, const nn::Value& images,
                           const Tensor& image_ids) const = 0;
};

/// What the publisher's config.json may say about a set of weights. Keys that do not change the
/// features are left out.
struct ConfigRules {
  enum class Library : uint8_t { kTimm, kTransformers };

  Library library = Library::kTimm;  ///< Whose tensor names the weights have.
  /// Whether models with different features have been published with these names and shapes.
  bool required = true;
  /// Keys that the weights or limn's code fix, each with the JSON texts of the values that agree.
  std::map<std::string, std::vector<std::string>> fixed;
  /// Keys that `build` honours, each with the library's default. A boolean is 0 or 1.
  std::map<std::string, double> options;
  std::string section;  ///< If the file describes a larger model, the key that has those.
};

/// An encoder that has been recognised from the shapes of its weights, or is random.
struct EncoderSpec {
  std::string name;  ///< "vgg16"
  std::function<std::unique_ptr<Encoder>(const EncoderSpec&, const Encoder::Options&,
                                         const nn::Scope&)>
      build;
  /// The shapes of its tensors in the file, without the prefix. Unless this is empty, `build` must
  /// declare exactly these.
  TensorShapes tensors;
  /// Maps limn's names for parameters to the file's, where they differ.
  std::map<std::string, std::string> source_names;
  /// Values for `rules.options`, which checkpoints keep.
  std::map<std::string, double> config;
  ConfigRules rules;

  /// The value in `config`, or else the default.
  double option(const std::string& key) const;
};

/// Each encoder's file in src/models/vision defines one of these.
struct EncoderFamily {
  std::string description;
  /// Nothing if the weights are not of this family. Throws if they are, but cannot be used.
  std::optional<EncoderSpec> (*recognize)(const TensorShapes& file);
  /// Members that can be learnt from scratch, with their channels scaled by `width`.
  std::vector<std::string> random_names;
  EncoderSpec (*make_random)(const std::string& name, double width, int crop_size);
};

/// The list is written out in src/models/registry.cpp.
const std::vector<EncoderFamily>& encoder_families();

/// On failure, both throw an Error that lists the encoders that limn has.
EncoderSpec recognize_encoder(const TensorShapes& file);
EncoderSpec random_encoder(const std::string& name, double width, int crop_size);

/// Throws unless the encoder declares exactly the spec's tensors.
std::unique_ptr<Encoder> make_encoder(const EncoderSpec& spec, const Encoder::Options& options,
                                      const nn::Scope& scope);

// For the families.

/// Throws unless the file has it, with `rank` dimensions and some elements.
const Shape& shape_in(const TensorShapes& file, const std::string& name, int rank);
/// Rounds to a multiple of 8, as tensor cores need.
int64_t scaled_channels(int64_t full, double width);

}  // namespace limn
