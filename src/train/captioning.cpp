#include "limn/train/captioning.h"

#include "limn/core/random.h"
#include "limn/train/forward.h"

namespace limn {

nn::Value encode_images(const Model& model, const ImageBatch& images) {
  Captioner& captioner = *model.captioner;
  nn::Tape tape(captioner.device());
  const ImageTensors tensors = upload_images(captioner.device(), images);
  return captioner.project(tape, captioner.features(tape, tensors), tensors.ids);
}

std::vector<Hypothesis> decode(const Model& model, const nn::Value& image_vectors,
                               const DecodingOptions& options, int64_t first_image) {
  SearchOptions how = options.search;
  how.max_length = model.max_length;
  return search(model.captioner->device(), model.captioner->decoder(), model.vocabulary.size() + 1,
                image_vectors, how, {Random(options.seed, "sampling").bits(), first_image});
}

}  // namespace limn
