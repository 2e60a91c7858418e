#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "limn/core/file.h"
#include "limn/core/limits.h"
#include "limn/data/caption_file.h"
#include "limn/image/image_fingerprint.h"
#include "limn/text/vocabulary.h"

namespace limn {

/// Word indices from 0, without padding, START or END.
using Caption = std::span<const int32_t>;

/// A prepared HDF5 and JSON pair. Opening it checks every label, pointer and count, so that nothing
/// out of range can reach a kernel. Pixels and raw captions stay on disk. Images count from 0.
class Dataset {
 public:
  Dataset(const Path& h5_file, const Path& json_file);
  ~Dataset();

  const Path& h5_file() const;
  const Vocabulary& vocabulary() const;
  int64_t image_count() const;
  int image_size() const;
  int max_length() const;

  /// In file order.
  const std::vector<int64_t>& images_in(Split split) const;
  /// The JSON's id; failing that the file path; failing that the image's row, from 1.
  ImageId id(int64_t image) const;
  /// Empty if the JSON gives none.
  std::string file_path(int64_t image) const;
  /// The file path; failing that the id, which is all that some of NeuralTalk2's pairs have.
  std::string name(int64_t image) const;

  /// At least 1.
  int64_t caption_count(int64_t image) const;
  Caption caption(int64_t image, int64_t index) const;

  /// Fills `planes` with [3, size, size] bytes. Any thread may call it. Throws FileChanged if the
  /// file has been overwritten since it was opened.
  void read_pixels(int64_t image, std::span<uint8_t> planes) const;
  /// The same, for showing.
  Image read_image(int64_t image) const;

  /// Whether prepro stored the fingerprints. If not, they are computed from the pixels.
  bool has_fingerprints() const;
  std::vector<ImageFingerprint> fingerprints(std::span<const int64_t> images) const;
  /// A value that changes whenever the pixels may have. Nothing if other files hold them.
  std::optional<uint64_t> pixel_stamp() const;

  /// False for a pair that NeuralTalk2 made.
  bool has_raw_captions() const;
  std::vector<std::vector<std::string>> read_raw_captions(std::span<const int64_t> images) const;
  /// One for each of the image's captions, or none at all.
  std::vector<std::string> read_prompts(int64_t image) const;
  /// Which of the image's captions answer `prompt`. If none was given that prompt, these are the
  /// captions that answer its first, by which it is captioned.
  std::vector<size_t> answers_to(const std::string& prompt, int64_t image) const;
  /// Those captions' raw text.
  std::vector<std::vector<std::string>> read_references(std::span<const int64_t> images,
                                                        const std::string& prompt = "") const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

}  // namespace limn
