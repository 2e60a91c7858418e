// What the readers of users' JSON files share.
#pragma once

#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>

#include "limn/formats/caption_file.h"

namespace limn {

/// JSON Lines, an object on each line, gives a list of the objects. A syntax error is thrown with
/// the file's name, the line and the column, except that bad lines go to `strays` if that is given.
nlohmann::json parse_json(std::string_view text, const Path& file,
                          std::vector<Skipped>* strays = nullptr);

/// The value of the first of `keys` that `object` has and that is not null, or null.
const nlohmann::json* find_member(const nlohmann::json& object,
                                  std::initializer_list<const char*> keys);

bool is_list_of_texts(const nlohmann::json& value);

/// Nothing unless `value` is a text or a whole number.
std::optional<ImageId> as_image_id(const nlohmann::json& value);

}  // namespace limn
