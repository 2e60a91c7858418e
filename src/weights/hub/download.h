#pragma once

#include <string>

#include "cache.h"
#include "limn/core/progress.h"
#include "limn/weights/snapshot.h"
#include "settings.h"

namespace limn::hub {

/// The final response to a request for a file. A mirror may leave out all but the status.
struct Response {
  long status = 0;
  std::string error_code;  ///< The hub's X-Error-Code, such as "EntryNotFound".
  bool redirected = false;
  std::string commit;
  std::string sha256;  ///< The blob's name in the cache. Empty if the server refused.
};

struct Client {
  Settings settings;
  Progress& progress;
  Sleep sleep;
};

/// Fetches and checks one file, and makes it a blob of the cache, whose lock the caller holds.
/// Tries again after a broken connection or a busy server, and throws if those persist.
Response download(const std::string& url, const std::string& token, const ModelCache& cache,
                  const Client& client);

}  // namespace limn::hub
