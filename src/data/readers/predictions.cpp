#include "limn/data/predictions.h"

#include <fmt/format.h>

#include "records.h"
#include "text_input.h"

namespace limn {
namespace {

/// Programs write predictions as UTF-8, even where people's references are not.
Rows read_prediction_rows(const Path& file, const ReadOptions& options) {
  try {
    return read_rows(file, {options.image_column, options.caption_column});
  } catch (const EncodingError&) {
    if (options.encoding.empty()) throw;
    return read_rows(file, options);
  }
}

}  // namespace

PredictionFile read_predictions(const Path& file, const ReadOptions& options,
                                const std::string& column) {
  Rows rows = read_prediction_rows(file, options);
  if (!rows.strays.empty() && !rows.unit.empty()) throw Error(rows.strays[0].reason);
  PredictionFile result{
      {}, rows.metadata["split"], rows.metadata["decoding"], rows.metadata["tokenizer"]};
  read_records(rows, {options, true, column}, [&](const CaptionedImage& image, bool) {
    // limn's eval writes a "counted" field when its ids are only positions in a folder.
    const bool has_id = image.id && (image.file_path.empty() || !rows.index_of.contains("counted"));
    const std::string name = has_id ? to_string(*image.id) : image.file_path;
    if (!image.problem.empty())
      throw Error(name.empty() ? image.problem : fmt::format("image {}: {}", name, image.problem));
    if (image.captions.size() > 1) {
      throw Error(fmt::format("{} has {} captions for image {}, and a prediction is one",
                              file.string(), image.captions.size(), name));
    }
    result.predictions.push_back({name, image.file_path, image.captions[0]});
  });
  return result;
}

}  // namespace limn
