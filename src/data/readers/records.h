// Turns rows into records of images, for references and predictions alike.
#pragma once

#include <functional>

#include "rows.h"

namespace limn {

struct Request : ReadOptions {
  bool for_predictions = false;
  std::string prediction_column;
};

enum class Role : uint8_t { kNone, kImage, kFolder, kCaption, kPrompt, kId, kSplit, kFlag };

/// Decides and logs the role of each field. If the fields can be read in more than one way, it
/// throws with a sample of each and the setting that decides.
std::vector<Role> pick_fields(const Rows& rows, const Request& request);

/// Reads the rows of a file of any layout, or of a folder of sidecars. Throws if there are none.
Rows read_rows(const Path& source, const ReadOptions& options);

/// Calls `take` with a record for each picture that a row names, and with whether that record has
/// all of its image's captions. A bad row that holds just one of them goes to `rows.strays`
/// instead.
void read_records(Rows& rows, const Request& request,
                  const std::function<void(CaptionedImage, bool is_whole)>& take);

}  // namespace limn
