#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace limn::hub {

inline constexpr const char* kMainRevision = "main";

struct ModelName {
  std::string repository;  ///< "owner/name"
  std::string revision;    ///< A branch, a tag or a commit.
};

/// Parses `owner/name` or `owner/name@revision`. Returns nothing if `text` looks more like a path.
std::optional<ModelName> parse_model_name(std::string_view text);

/// Whether `text` can be used as it is in an address and as a file's name.
bool is_plain_name(std::string_view text);

}  // namespace limn::hub
