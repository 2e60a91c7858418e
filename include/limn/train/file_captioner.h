#pragma once

#include <functional>
#include <span>
#include <string>

#include "limn/train/captioning.h"

namespace limn {

struct FileCaption {
  Path file;
  Captioned result;
  std::string error;  ///< Why the file could not be read; empty if it could.
};

class FileCaptioner {
 public:
  FileCaptioner(Ensemble models, const DecodingOptions& options, int64_t batch_size, int threads)
      : models_(models), options_(options), batch_size_(batch_size), threads_(threads) {}

  /// Reports each file, in order, as soon as its batch is done.
  void caption(std::span<const Path> files, const std::function<void(const FileCaption&)>& report);

 private:
  Ensemble models_;
  DecodingOptions options_;
  int64_t batch_size_;
  int threads_;
  int64_t captioned_ = 0;
};

}  // namespace limn
