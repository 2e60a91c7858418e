#include "eval_sources.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "limn/core/error.h"
#include "limn/core/log.h"
#include "limn/train/evaluation.h"
#include "limn/train/file_captioner.h"
#include "limn/train/scoring.h"

namespace limn::cli {
namespace {

void note_if_partial(size_t used, size_t total) {
  if (used == total) return;
  log_info(fmt::format("using the first {} of {} images; --num_images -1 takes all", used, total));
}

/// NeuralTalk2 numbers a plain folder's images "1", "2" and so on.
std::vector<Scorer::ImageNames> list_folder(const EvalRequest& request) {
  const Path folder = request.image_folder;
  if (!is_directory(folder)) {
    throw Error(fmt::format("--image_folder: {} is not a folder", folder.string()));
  }
  std::vector<Scorer::ImageNames> images;
  const auto next_id = [&] { return ImageId(std::to_string(images.size() + 1)); };
  if (request.coco_json.empty()) {
    for (const Path& file : list_images(folder)) images.push_back({next_id(), file});
  } else {
    const CaptionSet set = read_caption_files(std::vector<Path>{request.coco_json});
    for (const CaptionedImage& image : set.images) {
      images.push_back({image.id.value_or(next_id()), folder / image.file_path});
    }
  }
  const size_t total = images.size();
  if (request.num_images > 0 && std::ssize(images) > request.num_images)
    images.resize(request.num_images);
  note_if_partial(images.size(), total);
  return images;
}

}  // namespace

EvalResult evaluate_split(Ensemble models, const EvalRequest& request, Progress& progress) {
  const auto dataset = std::make_shared<const Dataset>(request.input_h5, request.input_json);
  const Split split = parse_split(request.split).value();
  const std::span<const int64_t> images = first_images(*dataset, split, request.num_images);
  if (images.empty()) {
    throw Error(fmt::format("{} has no {} images; choose another --split", request.input_json,
                            request.split));
  }
  note_if_partial(images.size(), dataset->images_in(split).size());
  if (dataset->image_size() != models[0].preprocessing().image_size) {
    log_warning(fmt::format("the model learnt from images of {} pixels, but these have {}",
                            models[0].preprocessing().image_size, dataset->image_size()));
  }
  for (const Model& model : models) {
    if (split != Split::kTrain) warn_if_trained_on(model, *dataset, images);
  }
  EvalResult result{.scorer = Scorer(*dataset, images, request.references)};

  const Evaluation evaluation =
      evaluate(models, *dataset, images,
               {.batch_size = request.batch_size, .decoding = request.decoding}, progress);
  result.loss = evaluation.loss;
  result.predictions = evaluation.predictions;
  result.hypotheses = evaluation.hypotheses;
  for (size_t i = 0; i < images.size(); ++i) {
    const std::string file = dataset->file_path(images[i]);
    result.entries.push_back(
        {.image_id = evaluation.predictions[i].image_id,
         .caption = evaluation.predictions[i].caption,
         .file_name = file,
         .original = Path(request.image_root) / file,
         .stored_image = [dataset, image = images[i]] { return dataset->read_image(image); },
         .attention = evaluation.predictions[i].attention});
  }
  return result;
}

EvalResult evaluate_folder(Ensemble models, const EvalRequest& request, Progress& progress) {
  const Path references = request.references.empty() ? request.coco_json : request.references;
  if (request.language_eval && references.empty()) {
    throw UsageError("--language_eval on a folder needs people's captions: add --references FILE");
  }
  const std::vector<Scorer::ImageNames> listed = list_folder(request);
  std::vector<Path> files;
  files.reserve(listed.size());
  for (const Scorer::ImageNames& image : listed) files.emplace_back(image.file_path);

  EvalResult result;
  std::vector<Scorer::ImageNames> scored;
  ProgressScope task(progress, {"captioning", "images", std::ssize(files)});
  int64_t done = 0;
  FileCaptioner(models, request.decoding, request.batch_size, request.threads)
      .caption(files, [&](const FileCaption& caption) {
        const Scorer::ImageNames& image = listed[done];
        task.update(++done);
        if (!caption.error.empty()) {
          return log_warning(fmt::format("skipping {}: {}", image.file_path, caption.error));
        }
        result.entries.push_back({image.id, caption.result.caption, image.file_path, caption.file});
        result.entries.back().attention = caption.result.attention;
        result.hypotheses.push_back(caption.result.hypotheses);
        result.entries.back().counted = request.coco_json.empty();
        result.predictions.push_back({image.id, caption.result.caption});
        // A plain folder's numbers are ours, and say nothing about which references are an image's.
        scored.push_back(
            {request.coco_json.empty() ? caption.file.string() : image.id, image.file_path});
      });
  if (result.predictions.empty()) {
    throw Error(
        fmt::format("--image_folder: {} has no images that can be read", request.image_folder));
  }
  if (!request.language_eval) return result;
  result.scorer.emplace(scored, references);
  std::erase_if(files, [&](const Path& file) {
    return std::ranges::none_of(
        models, [&](const Model& model) { return model.trained_on.contains(file); });
  });
  if (!files.empty()) warn_of_training_images(std::ssize(files), std::ssize(listed), files.front());
  return result;
}

}  // namespace limn::cli
