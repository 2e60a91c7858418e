#pragma once

#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>

#include <set>
#include "limn/core/fields.h"
#include "limn/core/progress.h"
#include "limn/core/task_kind.h"
#include "limn/image/image.h"
#include "limn/models/model.h"
#include "limn/text/vocabulary.h"
#include "limn/weights/gguf.h"
#include "limn/weights/tensor_file.h"

namespace limn {

class BaseModel;
class Checkpoint;
class MergedWeights;

/// What a model needs to know of a data set.
struct DataSummary {
  Vocabulary vocabulary;
  int max_length = 0;
  int image_size = 0;
  std::string name;  ///< For messages.
  /// Counts each word in the train split, and then the captions. It may take a second.
  std::function<std::vector<int64_t>()> count_tokens;
  /// Gives each train and val caption as it was written, with its prompt. It is unset for data that
  /// has only labels.
  std::function<void(
      const std::function<void(const std::string& caption, const std::string& prompt)>&)>
      for_each_caption;

  TaskKind task = TaskKind::kCaption;
  /// For data that brings its own subwords or alphabet, in place of `vocabulary`.
  std::shared_ptr<const Tokenizer> tokenizer;
  int longest_validated = 0;  ///< Held-out text is not filtered, so it may exceed `max_length`.
  double widest_line = 0;     ///< The largest ratio of a line's width to its height.
  int64_t most_frames = 0;    ///< That any line's transcript needs.
  std::vector<std::string> train_hashes;  ///< Of the train lines' pixels.
};

/// What the rest of the program may say about a model, and which of its parameters are which.
struct ModelOutline {
  std::string encoder;  ///< "vgg16"
  std::string decoder;  ///< "lstm"
  std::string input;    ///< "crops of 224 pixels"
  /// The rows of the decoder's position table; 0 if it has none to overflow.
  int64_t positions = 0;
  /// Prefixes of the names of the image encoder's parameters, which have settings of their own, and
  /// of its projection's. They are empty for a model whose parameters all train alike.
  std::string encoder_prefix = "encoder.";
  std::string projection_prefix = "projection.";
  int64_t context = 0;  ///< The most tokens that a pretrained decoder has learnt to read.
  std::string decoder_pattern = "*";  ///< Which of the decoder's parameters are trained.
  bool takes_prompts = false;
  bool takes_tiles = false;
  int64_t beam_size = 2;        ///< Unless the caller asks for another.
  int64_t cpu_batch_size = 16;  ///< For captioning. A larger batch only delays the first result.
  int64_t gpu_batch_size = 16;
  /// If set, a CPU trains faster on parts of this size, whose activations stay in its cache.
  int64_t cpu_micro_batch = 0;

  bool has_image_encoder() const { return !encoder_prefix.empty(); }
};

/// "vgg16 with 134260544 CNN parameters, lstm with ..."
std::string describe(const ModelOutline& outline, const ParameterCounts& counts);

/// The most tokens in the answer to a prompt that the model was not fine-tuned on.
constexpr int kOpenEndedLength = 512;

/// A picture as a model reads it.
struct Squares {
  Image whole;
  std::vector<Image> tiles;  ///< Row by row.
  int tile_columns = 0;
};

/// Everything that defines a model except its weights. A family of models derives from this, and
/// has to give only `fields` and `declare`. A ModelBuilder fills a config in, and from then on it
/// is constant.
class ModelConfig : public std::enable_shared_from_this<ModelConfig> {
 public:
  virtual ~ModelConfig() = default;

  std::string family;
  TaskKind task = TaskKind::kCaption;
  std::shared_ptr<const Tokenizer> tokenizer;
  int max_length = 0;  ///< The most tokens in a sequence, without BOS and EOS.
  int image_size = 0;  ///< The side of the squares that images are resized to.

  /// The pretrained model that has the weights which a checkpoint lacks. Null if there is none.
  std::shared_ptr<const BaseModel> base;

  /// The family's settings. This one table gives their flags, their help and their JSON.
  virtual Fields fields() = 0;
  /// Makes a model whose parameters are declared, but not yet allocated.
  virtual std::unique_ptr<Model> declare(nn::Device& device) const = 0;

  virtual ModelOutline outline() const { return {family, family}; }
  /// Makes squares of `image_size` from a decoded picture.
  virtual Squares cut_into_squares(const Image& image, bool with_tiles) const;
  /// The most tokens in a target of the data that it is being trained on.
  virtual int longest_target() const { return max_length; }
  /// A made-up example with one target, which takes as much memory as any of that data.
  virtual Example largest_example() const;
  /// The name of a parameter's tensor in `base`.
  virtual std::string published_name(const std::string& parameter) const;

  /// What llama.cpp needs to run the model, by file name. It is empty if llama.cpp lacks the
  /// architecture. The files refer to `weights`.
  virtual std::map<std::string, GgufFile> as_gguf(const MergedWeights& /*weights*/) const {
    return {};
  }

  /// The fields that have no effect, given the others.
  virtual std::vector<std::string> unused_fields() const { return {}; }
  /// Whether asking for this value of a saved model's field asks for what the model has.
  virtual bool agrees_with(const Field& own, const FieldValue& asked) const;

  /// For a new model: chooses what was left to defaults, and finds any pretrained weights.
  virtual void resolve(const DataSummary& /*data*/, Progress& /*progress*/) {}
  /// For a model that is about to be trained: takes the data's vocabulary and sizes.
  virtual void adopt(const DataSummary& data);
  /// Whether a run can resume on the data, with no change to the model's tokens.
  virtual bool has_tokens_of(const DataSummary& data) const;
  /// Throws unless the model can read the data.
  virtual void require_fit(const DataSummary& data) const;
  /// Gives a new model its first weights.
  virtual void initialize(nn::Parameters& parameters, uint64_t seed) const;
  /// Whether a parameter has a row for each token, so that it can follow a change of vocabulary.
  virtual bool has_row_per_token(const std::string& /*parameter*/) const { return false; }

  /// A checkpoint's metadata. These handle the members above, and each field that names its
  /// section.
  virtual void read(const nlohmann::json& metadata, const Checkpoint& checkpoint);
  virtual void write(nlohmann::json& metadata) const;

  /// The fields' values, and the family as `model_type`.
  FieldValues values() const;
  bool uses(const std::string& field) const;
  /// Whether a model that was read from a checkpoint has to keep this field's value.
  virtual bool is_fixed(const Field& field) const;

 protected:
  /// The part of `read` and of `write` that is the same with any tokenizer.
  void read_fields(const nlohmann::json& metadata);
  void write_fields(nlohmann::json& metadata) const;
  static TokenizerKind read_tokenizer_kind(const nlohmann::json& metadata);
  /// Throws unless the value is from 1 to `highest`.
  static int read_size(const nlohmann::json& object, const char* key, int highest);
  std::vector<int32_t> random_tokens(int64_t count) const;

 private:
  /// The table points at members, so it has to be made from a config that is not const.
  Fields fields_to_read() const { return const_cast<ModelConfig*>(this)->fields(); }

  std::set<std::string> in_checkpoint_;
};

}  // namespace limn
