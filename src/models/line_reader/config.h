#pragma once

#include "limn/image/text_line.h"
#include "limn/models/model_config.h"

namespace limn {

/// Laia's model: convolutions, bidirectional recurrent layers and CTC. Its fields have Laia's
/// names.
class LineReaderConfig final : public ModelConfig {
 public:
  struct Block {
    int64_t features = 0;
    int64_t kernel_size = 0;
    int64_t pool_columns = 1;
    int64_t pool_rows = 1;
  };

  int64_t line_height = 64;
  std::string cnn_num_features = "16 16 32 32";
  std::string cnn_kernel_size = "3";
  std::string cnn_maxpool_size = "2 2 0 2";
  std::string cnn_type = "leakyrelu";
  bool cnn_batch_norm = true;
  double cnn_dropout = 0;
  int64_t cnn_dropout_from = 2;
  bool cnn_spatial_dropout = false;
  std::string rnn_type = "blstm";
  int64_t rnn_num_layers = 3;
  int64_t rnn_num_units = 256;
  double rnn_dropout = 0.5;
  double linear_dropout = 0.5;
  double ctc_shortcut = 0;
  double adversarial_weight = 0;
  double adversarial_epsilon = 1.0 / 510;
  LineDistorter distorter;

  /// Throws a UsageError if the lists cannot be read, or do not suit the height.
  std::vector<Block> blocks() const;
  /// The columns of a line that make one frame.
  int64_t frame_width() const;
  /// Of the data that it is being trained on, after any distortion. The memory is planned for it.
  int64_t widest_line() const;

  Fields fields() override;
  std::unique_ptr<Model> declare(nn::Device& device) const override;
  ModelOutline outline() const override;
  Example largest_example() const override;
  bool agrees_with(const Field& own, const FieldValue& asked) const override;

  void resolve(const DataSummary& data, Progress& progress) override;
  void adopt(const DataSummary& data) override;
  bool has_tokens_of(const DataSummary& data) const override;
  bool has_row_per_token(const std::string& parameter) const override;

  void read(const nlohmann::json& metadata, const Checkpoint& checkpoint) override;
  void write(nlohmann::json& metadata) const override;

 private:
  double widest_shape_ = 1;
  int64_t most_frames_ = 1;
  std::set<std::string> trained_lines_;  ///< The hashes of all that it has ever learnt from.
};

}  // namespace limn
