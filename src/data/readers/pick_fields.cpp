// Decides which of a source's fields are the image, the captions, the prompt, the id and the split.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "field_names.h"
#include "limn/process/log.h"
#include "records.h"
#include "text_input.h"

namespace limn {
namespace {

using enum Meaning;

constexpr size_t kFieldsShown = 50;

/// In Karpathy's split files "filepath" is a folder, and "filename" has the file's name.
constexpr std::array kFolderNames{"folder", "directory", "dir", "filepath"};

/// What is known of a field from its name and its first values.
struct Field : FieldName {
  std::string name;
  std::string family;  ///< Numbered fields, such as caption_1 and caption_2, share one.
  std::vector<std::string_view> sample;
  bool is_file = false;
  bool is_text = false;
  Role role = Role::kNone;

  bool mostly(bool (*test)(std::string_view)) const {
    return 2 * std::ranges::count_if(sample, test) > std::ssize(sample);
  }
};
/// Scores how well a field suits a role. 0 means not at all.
using Score = std::function<int(const Field&)>;

/// Values with an image's extension outweigh any field name, and local files outweigh URLs.
int image_score(const Field& field) {
  const int name = field.meaning == kImage ? 90 - field.rank : field.meaning == kId ? 2 : 1;
  if (field.mostly(is_url))
    return field.meaning == kImage || field.family.ends_with("url") || field.mostly(is_image_name)
               ? name
               : 0;
  return field.is_file                                      ? 200 + name
         : field.meaning == kImage && !field.sample.empty() ? 100 + name
                                                            : 0;
}

/// Holding sentences counts about as much as having a caption-like name, so a field with both wins
/// and fields with one each tie. If there is a prompt, a field needs such a name, since the others
/// may hold anything, such as a sampler's name.
int caption_score(const Field& field, bool has_prompt) {
  if (field.is_file || (field.meaning < kRemark && field.meaning != kOther)) return 0;
  const bool is_prose = field.mostly(is_sentence);
  if (field.meaning == kOther)
    return has_prompt || !field.mostly(is_wordy) || !field.is_text ? 0 : is_prose ? 4 : 2;
  if (field.sample.empty()) return field.meaning >= kText ? 1 : 0;
  if (!field.is_text && field.meaning < kText)
    return has_prompt || field.meaning != kRemark ? 0 : 2;
  if (field.meaning >= kAnswer) return field.is_text ? 6 : 4;
  if (field.meaning >= kCompound) return is_prose ? 5 : 4;
  return is_prose ? 4 : has_prompt ? 0 : 3;
}

/// A file of predictions often holds the references too, under a more caption-like name, so here
/// the contents count for more than the name.
int prediction_score(const Field& field, bool has_prompt) {
  // Runners-up, such as "n_best.caption", do not rival the caption itself.
  if (field.name.starts_with("n_best.")) return 0;
  const int score = caption_score(field, has_prompt);
  const bool is_prose = field.is_text && field.meaning != kPrompt && field.mostly(is_sentence);
  return is_prose && field.meaning == kPrediction ? 7 : is_prose ? 6 : score;
}

int split_score(const Field& field) {
  std::set<std::optional<Split>> splits;
  for (const std::string_view value : field.sample) splits.insert(parse_split(value));
  // A column of class labels may have "train" among them, so every value must name a split.
  const bool fits =
      !splits.contains(std::nullopt) && splits.size() > (field.meaning == kSplit ? 0 : 1);
  return field.family == "split" ? 2 : fits ? 1 : 0;
}

class Picker {
 public:
  Picker(const Rows& rows, const Request& request) : rows_(rows), request_(request) {
    for (const Rows::Field& field : rows.fields) {
      // COCO's images may have captions of their own, beside their annotations'.
      const std::string bare =
          bare_name(field.name == "annotations.caption" ? "caption" : field.name);
      fields_.push_back({meaning_of(field.name), field.name, bare.empty() ? field.name : bare});
    }
    for (const Rows::Value& value : rows.values) {
      Field& field = fields_[value.field];
      if (field.sample.size() == kSampleRows || is_missing(rows.text(value))) continue;
      field.sample.push_back(rows.text(value));
      field.is_text |= value.type != Rows::Type::kOther;
    }
    for (Field& field : fields_) {
      field.is_file =
          field.mostly(is_url) || (field.meaning < kAnswer && field.mostly(is_image_name));
      field.is_text &= !field.is_file && field.mostly(has_letters);
      if (field.is_text && field.meaning < kAnswer && field.mostly(is_question))
        field.meaning = kPrompt;
    }
  }

  std::vector<Role> pick() {
    assign_named(Role::kImage, request_.image_column);
    assign_named(Role::kCaption, request_.prediction_column);
    if (request_.for_predictions)
      choose(Role::kCaption, [](const Field& f) {
        return f.meaning == kPrediction && (f.family == "prediction" || f.mostly(is_sentence));
      });
    assign_named(Role::kCaption, request_.caption_column);
    if (request_.prompt_column != "none") assign_named(Role::kPrompt, request_.prompt_column);
    assign(Role::kFlag, [](const Field& f) { return f.meaning == kFlag; });
    assign(Role::kSplit, split_score);
    pick_image();
    pick_captions();
    // If an answer field was not chosen as the caption, the prompt belongs to that answer and is
    // left out.
    if (request_.prompt_column.empty() && !request_.for_predictions && !any(Role::kNone, kAnswer))
      choose(Role::kPrompt, [](const Field& f) {
        return !f.is_text || f.meaning != kPrompt ? 0 : f.rank == kCompoundRank ? 1 : 2;
      });

    constexpr std::array kWhat{"", "images", "folders", "captions", "prompts", "ids", "splits"};
    std::vector<Role> roles;
    std::string picks =
        rows_.is_table ? fmt::format(" from line {} on,", rows_.rows[0].number) : "";
    for (const Field& field : fields_) {
      if (roles.emplace_back(field.role) == Role::kNone || field.role == Role::kFlag) continue;
      picks += fmt::format(" {} in {} '{:.60}',", kWhat.at(static_cast<size_t>(field.role)),
                           rows_.is_table ? "column" : "field", field.name);
    }
    log_info(rows_.source.string() + ":" + picks.substr(0, picks.size() - 1));
    return roles;
  }

 private:
  bool any(Role role, std::optional<Meaning> meaning = {}) const {
    return std::ranges::any_of(fields_, [&](const Field& f) {
      return f.role == role && (!meaning || (f.meaning == meaning && f.is_text));
    });
  }

  /// Gives the role to the free fields that score highest, unless some field has it already.
  int64_t assign(Role role, const Score& score) {
    if (any(role)) return 0;
    int best = 1;
    for (const Field& field : fields_)
      best = field.role == Role::kNone ? std::max(best, score(field)) : best;
    for (Field& field : fields_)
      field.role = field.role == Role::kNone && score(field) == best ? role : field.role;
    return std::ranges::count(fields_, role, &Field::role);
  }

  /// Names two fields of the role that occur in one row and are not numbered variants of each
  /// other. Returns an empty string if there are none.
  std::string conflict_in(Role role) const {
    for (size_t row = 0; row < rows_.rows.size(); ++row) {
      const Field* seen = nullptr;
      for (const Rows::Value& value : rows_.values_of(row)) {
        const Field& field = fields_[value.field];
        if (field.role != role || is_missing(rows_.text(value))) continue;
        if (seen != nullptr && seen->family != field.family)
          return fmt::format("'{:.60}' and '{:.60}'", seen->name, field.name);
        seen = &field;
      }
    }
    return "";
  }

  void choose(Role role, const Score& score) {
    const std::string two = assign(role, score) > 1 ? conflict_in(role) : "";
    if (!two.empty()) refuse(two + " could both be meant", role);
  }

  /// JSON that has been put together from several files may have several keys for one thing.
  void add_synonyms(Role role, const Score& fits) {
    for (Field& field :
         std::span(fields_).first(rows_.is_table ? 0 : std::min(fields_.size(), kFieldsShown))) {
      if (field.role != Role::kNone || fits(field) == 0) continue;
      field.role = role;
      if (!conflict_in(role).empty()) field.role = Role::kNone;
    }
  }

  /// Gives the role to the field that the user named. In order of preference, `name` is the field's
  /// full name, its column number, its name without a final number, or the last or first key of a
  /// nested name.
  void assign_named(Role role, const std::string& name) {
    if (name.empty()) return;
    const bool is_numbered = name.back() >= '0' && name.back() <= '9';
    choose(role, [&](const Field& field) {
      if (field.name == name) return 5;
      if (rows_.is_table && std::to_string(&field - fields_.data() + 1) == name) return 4;
      if (!is_numbered && field.family == bare_name(name)) return 3;
      if (field.name.ends_with("." + name)) return 2;
      return field.name.starts_with(name + ".") && (field.is_file || field.meaning >= kText) ? 1
                                                                                             : 0;
    });
    if (!any(role) && (!request_.for_predictions || name == request_.prediction_column))
      refuse(fmt::format("no field is called '{}'", name), role);
  }

  [[noreturn]] void refuse(const std::string& reason, Role role) const {
    const char* setting = role == Role::kImage       ? "image"
                          : role == Role::kPrompt    ? "prompt"
                          : request_.for_predictions ? "prediction"
                                                     : "caption";
    std::string text =
        fmt::format("{}: {}; choose a field with ``{}_column``. Here is a sample of each:",
                    rows_.source.string(), reason, setting);
    for (const Field& field : std::span(fields_).first(std::min(fields_.size(), kFieldsShown))) {
      text += fmt::format("\n  {:<20.60} {:.70}", escape_controls(field.name),
                          field.sample.empty() ? "(empty)" : escape_controls(field.sample[0]));
    }
    throw Error(text);
  }

  void pick_image() {
    const bool has_name = rows_.index_of.contains("filename") || any(Role::kImage) ||
                          std::ranges::any_of(fields_, &Field::is_file);
    assign(Role::kFolder, [&](const Field& f) {
      return has_name && f.meaning <= kImage && !f.is_file &&
             std::ranges::count(kFolderNames, f.family) > 0;
    });
    choose(Role::kImage, [&](const Field& field) {
      // Label Studio names an upload twice, once without its folder.
      const auto has_more = [&](const Field& f) {
        return f.is_file && f.sample[0].ends_with(fmt::format("/{}", field.sample[0]));
      };
      const bool is_echo = field.is_file && field.meaning == kOther &&
                           std::ranges::any_of(fields_ | std::views::take(kFieldsShown), has_more);
      return is_echo ? 0 : image_score(field);
    });
    if (request_.image_column.empty())
      add_synonyms(Role::kImage, [](const Field& f) { return f.is_file && f.meaning == kImage; });
    // Beside image_id, "id" numbers the rows, except in NeuralTalk2's records of whole images.
    const bool is_whole = !rows_.is_table && rows_.index_of.contains("captions");
    assign(Role::kId, [&](const Field& f) {
      const bool is_own = is_whole && (f.name == "id" || f.name == "cocoid");
      return f.meaning != kId || f.sample.empty() ? 0 : (is_own ? 200 : 100) - f.rank;
    });
    if (any(Role::kId)) return;
    // No field is a file or an id. Any other, except the captions and pandas' index, may hold file
    // names without extensions.
    const bool is_pair = rows_.is_table && (!rows_.has_names || fields_.size() == 2);
    choose(Role::kImage, [&](const Field& f) {
      if (f.meaning != kOther || f.mostly(is_sentence) || f.sample.empty()) return 0;
      return is_pair                                        ? (&f == fields_.data() ? 2 : 1)
             : has_letters(f.name) && f.family != "unnamed" ? 1
                                                            : 0;
    });
    if (!any(Role::kImage)) refuse("nothing names the images", Role::kImage);
  }

  void pick_captions() {
    if (any(Role::kCaption)) return;
    const bool has_prompt = any(Role::kNone, kPrompt) || any(Role::kPrompt);
    choose(Role::kCaption, [&](const Field& field) {
      if (rows_.may_be_cut) return field.is_text ? 1 : 0;
      return (request_.for_predictions ? prediction_score : caption_score)(field, has_prompt);
    });
    // A set of generated pictures may have only their prompts, which then serve as the captions.
    if (std::ranges::count(fields_, Role::kNone, &Field::role) == 1)
      assign(Role::kCaption,
             [](const Field& f) { return f.family == "prompt" && !f.mostly(is_question); });
    const auto found = std::ranges::find(fields_, Role::kCaption, &Field::role);
    if (found == fields_.end()) refuse("nothing holds the captions", Role::kCaption);
    for (Field& field : fields_) {
      if (field.family == found->family && field.is_text && field.role == Role::kNone)
        field.role = Role::kCaption;
    }
    add_synonyms(Role::kCaption, [](const Field& f) { return f.is_text && f.meaning >= kText; });
  }

  const Rows& rows_;
  const Request& request_;
  std::vector<Field> fields_;
};

}  // namespace

std::vector<Role> pick_fields(const Rows& rows, const Request& request) {
  return Picker(rows, request).pick();
}

}  // namespace limn
