#include "eval_sources.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "limn/core/ascii.h"
#include "limn/core/error.h"
#include "limn/core/parallel.h"
#include "limn/eval/evaluation.h"
#include "limn/eval/held_out.h"
#include "limn/eval/scoring.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "limn/process/process_progress.h"
#include "limn/weights/checkpoint.h"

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
    for (const Path& file : list_images(folder, ProcessProgress()))
      images.push_back({next_id(), file});
  } else {
    const CaptionSet set =
        read_caption_files(std::vector<Path>{request.coco_json},
                           request.references.empty() ? request.reading : ReadOptions());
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

void require_some_held_out(const TrainingImages& trained_on, int64_t left_out, int64_t kept,
                           const std::string& example) {
  if (kept > 0 || left_out == 0) return log_left_out(left_out, kept, example);
  throw Error(fmt::format(
      "all {} of these images, such as {}, were in the model's training set{}, so none is left to "
      "score. Use images that it has not seen, or limn caption and limn score to score these "
      "anyway",
      left_out, example, trained_on.knows_pixels() ? "" : ", going by their names"));
}

/// Where the data has answers to this very prompt, the other pictures have none to score against.
void keep_those_asked(const std::string& prompt, const Dataset& dataset,
                      std::vector<int64_t>& images) {
  if (prompt.empty()) return;
  const auto is_asked = [&](int64_t image) {
    return std::ranges::count(dataset.read_prompts(image), prompt) > 0;
  };
  if (std::ranges::none_of(images, is_asked)) {
    if (dataset.read_prompts(images[0]).empty()) return;
    return log_warning(
        "no row has this --prompt, so each picture's references are the answers to its first "
        "prompt");
  }
  if (const size_t others = std::erase_if(images, std::not_fn(is_asked)); others > 0)
    log_info(fmt::format("{} images have no row with this --prompt, and are not scored", others));
}

Split choose_split(const Dataset& dataset, const EvalRequest& request) {
  const Split split = parse_split(request.split).value_or(Split::kTest);
  if (!dataset.images_in(split).empty()) return split;
  if (!request.split.empty() || dataset.images_in(Split::kVal).empty())
    throw Error(fmt::format("{} has no {} images; choose another --split", request.input_json,
                            to_string(split)));
  log_info(
      "the data has no test images, so these are its val images, which also chose the best model");
  return Split::kVal;
}

HeldOut choose_images(const Dataset& dataset, Split split, const EvalRequest& request) {
  const TrainingImages none;
  const TrainingImages& trained_on = split == Split::kTrain ? none : request.trained_on;
  HeldOut chosen = select_held_out(trained_on, dataset, split, request.num_images);
  note_if_partial(chosen.images.size() + chosen.left_out, dataset.images_in(split).size());
  require_some_held_out(trained_on, chosen.left_out, std::ssize(chosen.images), chosen.example);
  keep_those_asked(request.decoding.prompt, dataset, chosen.images);
  return chosen;
}

/// Returns how many it removed. A file that cannot be read stays, to be reported in its turn.
int64_t remove_training_images(std::vector<Scorer::ImageNames>& images,
                               const EvalRequest& request) {
  const TrainingImages& trained_on = request.trained_on;
  const int size = request.fingerprint_size;
  std::vector<TrainingImages::Candidate> candidates(images.size());
  parallel_for(std::ssize(images), request.threads, [&](int64_t i) {
    throw_if_interrupted();
    std::vector<uint8_t> planes(size_t{3} * size * size);
    try {
      const Image decoded = read_image_planes(images[i].file_path, size, planes);
      candidates[i] = {images[i].file_path, fingerprint_of(planes, size, &decoded)};
    } catch (const Error&) {
      candidates[i] = {};
    }
  });
  const std::vector<bool> known = trained_on.recognize(candidates);
  std::vector<Scorer::ImageNames> kept;
  std::vector<Scorer::ImageNames> removed;
  for (size_t i = 0; i < images.size(); ++i) (known[i] ? removed : kept).push_back(images[i]);
  require_some_held_out(trained_on, std::ssize(removed), std::ssize(kept),
                        removed.empty() ? "" : removed.front().file_path);
  images = std::move(kept);
  return std::ssize(removed);
}

}  // namespace

EvalResult evaluate_split(Pipeline& pipeline, const EvalRequest& request, Progress& progress) {
  const auto dataset = std::make_shared<const Dataset>(request.input_h5, request.input_json);
  const Split split = choose_split(*dataset, request);
  const HeldOut chosen = choose_images(*dataset, split, request);
  const std::vector<int64_t>& images = chosen.images;
  if (dataset->image_size() != pipeline.image_size()) {
    if (request.has_rivals) {
      throw Error(fmt::format(
          "{} reads pictures of {} pixels, and the prepared ones have {}, so the comparison would "
          "be unfair; give the originals with --image_folder and --references",
          pipeline.checkpoints()[0]->path().string(), pipeline.image_size(),
          dataset->image_size()));
    }
    log_warning(fmt::format("the model learnt from images of {} pixels, but these have {}",
                            pipeline.image_size(), dataset->image_size()));
  }
  EvalResult result{.source = to_string(split),
                    .left_out = chosen.left_out,
                    .scorer = Scorer(*dataset, images, {request.references, request.reading},
                                     request.decoding.prompt)};

  const Evaluation evaluation =
      evaluate(pipeline, *dataset, images, {.decoding = request.decoding}, progress);
  if (evaluation.cut_captions > 0 && request.decoding.max_length == 0)
    log_warning(
        fmt::format("{} captions had not ended at the model's limit; --max_length allows more",
                    evaluation.cut_captions));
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

EvalResult evaluate_folder(Pipeline& pipeline, const EvalRequest& request, Progress& progress) {
  const Path references = request.references.empty() ? request.coco_json : request.references;
  if (request.language_eval && references.empty()) {
    throw UsageError("--language_eval on a folder needs people's captions: add --references FILE");
  }
  std::vector<Scorer::ImageNames> listed = list_folder(request);
  EvalResult result{
      .source = request.image_folder,
      .left_out = request.language_eval ? remove_training_images(listed, request) : 0};
  std::vector<Path> files;
  files.reserve(listed.size());
  for (const Scorer::ImageNames& image : listed) files.emplace_back(image.file_path);

  std::vector<Scorer::ImageNames> scored;
  ProgressScope task(progress, {"captioning", "images", std::ssize(files)});
  caption_files(
      pipeline, files, request.decoding, [&](size_t index, const Pipeline::Result& caption) {
        task.update(static_cast<int64_t>(index) + 1);
        const Scorer::ImageNames& image = listed[index];
        if (!caption.error.empty()) {
          return log_warning(
              fmt::format("skipping {}: {}", escape_controls(image.file_path), caption.error));
        }
        result.entries.push_back({image.id, caption.text, image.file_path, files[index]});
        result.entries.back().attention = caption.attention;
        result.hypotheses.push_back(caption.hypotheses);
        result.entries.back().counted = request.coco_json.empty();
        result.predictions.push_back({image.id, caption.text});
        // A plain folder's numbers are ours, and say nothing about which references are
        // an image's.
        scored.push_back(
            {request.coco_json.empty() ? files[index].string() : image.id, image.file_path});
      });
  if (result.predictions.empty()) {
    throw Error(
        fmt::format("--image_folder: {} has no images that can be read", request.image_folder));
  }
  if (request.language_eval)
    result.scorer.emplace(scored, ReferenceFile{references, request.reading});
  return result;
}

}  // namespace limn::cli
