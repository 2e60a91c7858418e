#include <fmt/format.h>

#include "limn/core/error.h"
#include "limn/weights/caffe.h"
#include "limn/weights/vgg_names.h"

namespace limn {
namespace {

/// Older files give a bias as (1, 1, 1, out), and an fc layer's weight as (1, 1, out, in).
StoredLayer without_padding(StoredArray weight, StoredArray bias) {
  const int64_t outputs = bias.shape.elements();
  bias.shape = {outputs};
  if (weight.shape[0] == 1 && weight.shape.rank() == 4 && weight.shape[1] == 1) {
    weight.shape = {weight.shape[2], weight.shape[3]};
  }
  return {weight, bias};
}

}  // namespace

TensorFile import_caffe_vgg(const Path& path) {
  TensorFile file(path);
  const std::vector<CaffeLayer> layers = read_caffe_layers(file.file());
  // The file may have fc8, the classifier, or not.
  std::vector<std::string> prefixes = vgg_layer_prefixes(layers.size());
  if (prefixes.empty()) prefixes = vgg_layer_prefixes(layers.size() - 1);
  if (prefixes.empty()) {
    throw Error(fmt::format("{} is a Caffe model with {} layers of weights, not VGG-16 or VGG-19",
                            file.path().string(), layers.size()));
  }
  for (size_t i = 0; i < prefixes.size(); ++i) {
    const std::vector<StoredArray>& blobs = layers[i].blobs;
    if (blobs.size() != 2) {
      throw Error(fmt::format("{} is not a VGG: its layer {} is not a weight and a bias",
                              file.path().string(), layers[i].name));
    }
    file.add(prefixes[i], without_padding(blobs[0], blobs[1]));
  }
  // Caffe's images are BGR.
  const std::string first = prefixes.front() + "weight";
  const Shape& filter = file.shapes().at(first);
  if (filter == Shape{filter[0], 3, 3, 3}) file.reorder(first, 9, {2, 1, 0});
  return file;
}

}  // namespace limn
