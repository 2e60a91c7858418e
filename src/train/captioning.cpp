#include "limn/train/captioning.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "limn/core/error.h"
#include "limn/core/random.h"
#include "limn/train/forward.h"

namespace limn {
namespace {

std::string as_bytes(const std::vector<float>& weights) {
  const float largest = std::ranges::max(weights);
  std::string bytes;
  for (const float weight : weights)
    bytes += static_cast<char>(largest > 0 ? std::lrint(255 * weight / largest) : 0);
  return bytes;
}

void add_attention(const Model& model, const SearchMember& member,
                   std::vector<Captioned>& results) {
  std::vector<std::span<const int32_t>> captions;
  captions.reserve(results.size());
  for (const Captioned& result : results) captions.emplace_back(result.hypotheses[0].words);
  const auto maps =
      follow_attention(model.captioner->device(), member, model.vocabulary.size() + 1, captions);
  const Preprocessing& how = model.preprocessing();
  for (size_t image = 0; image < results.size(); ++image) {
    AttentionMaps& attention = results[image].attention;
    attention.from = static_cast<double>(how.evaluation_corner()) / how.image_size;
    attention.to = attention.from + static_cast<double>(how.crop_size) / how.image_size;
    size_t said = 0;
    for (size_t i = 0; i < maps[image].size(); ++i) {
      const std::string so_far = model.vocabulary.decode(captions[image].first(i + 1));
      attention.words.push_back(
          {so_far.substr(std::exchange(said, so_far.size())), as_bytes(maps[image][i])});
    }
  }
}

}  // namespace

SearchOptions search_options(const DecodingSettings& settings, const Vocabulary& vocabulary) {
  const std::optional<int32_t> unknown = vocabulary.find(std::string(Vocabulary::kUnknown));
  return {.length_penalty = settings.length_penalty,
          .no_repeat_trigrams = settings.no_repeat_trigrams,
          .banned_word = settings.no_unk && unknown ? *unknown : ops::kNone};
}

void require_same_language(const Model& first, const Model& other, const std::string& name) {
  if (first.vocabulary.words() != other.vocabulary.words() ||
      first.vocabulary.tokenizer() != other.vocabulary.tokenizer()) {
    throw Error(fmt::format(
        "``model``: {} has another vocabulary than the first model; train an ensemble's "
        "models on the same prepared data",
        name));
  }
  if (first.preprocessing().image_size != other.preprocessing().image_size) {
    throw Error(
        fmt::format("``model``: {} learnt from images of {} pixels, and the first model from {}; "
                    "train an ensemble's models on the same prepared data",
                    name, other.preprocessing().image_size, first.preprocessing().image_size));
  }
}

std::vector<SearchMember> encode_images(Ensemble models, ImageBatch images) {
  std::vector<SearchMember> members;
  for (const Model& model : models) {
    Captioner& captioner = *model.captioner;
    const Preprocessing how{.image_size = images.size,
                            .crop_size = model.preprocessing().crop_size};
    images.crop_all_at(how.evaluation_corner());
    members.push_back(
        {&captioner.decoder(), captioner.encode(upload_images(captioner.device(), images))});
  }
  return members;
}

std::vector<Captioned> decode(Ensemble models, std::span<const SearchMember> encoded,
                              const DecodingOptions& options, int64_t first_image) {
  const Vocabulary& vocabulary = models[0].vocabulary;
  SearchOptions how = options.search;
  how.max_length = std::ranges::min_element(models, {}, &Model::max_length)->max_length;
  std::vector<Captioned> results;
  for (std::vector<Hypothesis>& found :
       search(models[0].captioner->device(), encoded, vocabulary.size() + 1, how,
              {Random(options.seed, "sampling").bits(), first_image})) {
    results.push_back({vocabulary.decode(found[0].words), std::move(found)});
  }
  const auto looker =
      std::ranges::find_if(encoded, [](const auto& member) { return member.images.cells > 0; });
  if (first_image < options.mapped_images && looker != encoded.end())
    add_attention(models[looker - encoded.begin()], *looker, results);
  return results;
}

}  // namespace limn
