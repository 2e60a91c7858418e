// Flags that several commands have.
#pragma once

#include "flags.h"
#include "limn/core/fields.h"
#include "limn/data/caption_file.h"

namespace limn::cli {

/// The flags that say how to read a file of captions.
void add_reading_flags(Flags& flags, ReadOptions& options);
void add_encoding_flag(Flags& flags, std::string& encoding);

void add_task_flag(Flags& flags, std::string& task);
/// Throws if one of these was given. It would be ignored, and whoever gave it expects it to count.
void refuse_flags(const Flags& flags, const std::vector<std::string>& names,
                  const std::string& purpose);

/// Adds a flag for each field, to the current group.
void add_fields(Flags& flags, const Fields& fields);
/// The values of the fields whose flags were given.
FieldValues given_values(const Flags& flags, const Fields& fields);

}  // namespace limn::cli
