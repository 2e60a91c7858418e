// Flags that several commands have.
#pragma once

#include "flags.h"
#include "limn/core/fields.h"
#include "limn/data/caption_file.h"

namespace limn::cli {

/// The flags that say how to read a file of captions.
void add_reading_flags(Flags& flags, ReadOptions& options);

/// Adds a flag for each field, to the current group.
void add_fields(Flags& flags, const Fields& fields);
/// The values of the fields whose flags were given.
FieldValues given_values(const Flags& flags, const Fields& fields);

}  // namespace limn::cli
