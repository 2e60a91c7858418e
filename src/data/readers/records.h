// Rows to records of images, for references and predictions alike.
#pragma once

#include <functional>

#include "rows.h"

namespace limn {

struct Request : ReadOptions {
  bool for_predictions = false;
  std::string prediction_column;
};

enum class Role : uint8_t { kNone, kImage, kFolder, kCaption, kPrompt, kId, kSplit, kFlag };

/// The role of each field, which is logged. Where the fields can be read in more than one way, it
/// throws with a sample of each and the flag that decides.
std::vector<Role> pick_fields(const Rows& rows, const Request& request);

/// The rows of a file of any layout, or of a folder of sidecars. Throws if there are none.
Rows read_rows(const Path& source, const ReadOptions& options);

/// Gives `take` a record for each picture that a row names, and whether such a record has all of
/// its image's captions. A bad row that has only one goes to the strays instead.
void read_records(Rows& rows, const Request& request,
                  const std::function<void(CaptionedImage, bool is_whole)>& take);

}  // namespace limn
