#include "shared_flags.h"

#include <fmt/format.h>

#include "limn/core/error.h"
#include "limn/core/task_kind.h"

namespace limn::cli {

void add_reading_flags(Flags& flags, ReadOptions& options) {
  flags.add("image_column", &options.image_column,
            "The column or JSON key that names the images, if there is a choice");
  flags.add("caption_column", &options.caption_column,
            "The column, JSON key or sidecar ending that holds the captions, if there is a choice");
  flags.add("prompt_column", &options.prompt_column,
            "The same for the prompts that the captions answer; or none");
  add_encoding_flag(flags, options.encoding);
}

void add_encoding_flag(Flags& flags, std::string& encoding) {
  flags.add("encoding", &encoding,
            "The text's encoding as iconv names it, such as cp1250 (default: UTF-8, or what a "
            "byte-order mark says)");
}

void add_task_flag(Flags& flags, std::string& task) {
  task = terms_of(TaskKind::kCaption).name;
  flags.add("task", &task, "What the data is for").one_of({task, "translate", "transcribe"});
}

void refuse_flags(const Flags& flags, const std::vector<std::string>& names,
                  const std::string& purpose) {
  for (const std::string& name : names) {
    if (flags.given(name)) throw UsageError(fmt::format("--{} is for {}", name, purpose));
  }
}

void add_fields(Flags& flags, const Fields& fields) {
  for (const Field& field : fields) {
    const auto target =
        std::visit([](auto* member) -> Flag::Target { return member; }, field.target);
    flags.add(field.name, target, field.help)
        .between(field.lowest, field.highest)
        .one_of(field.choices);
  }
}

FieldValues given_values(const Flags& flags, const Fields& fields) {
  FieldValues given = values_of(fields);
  std::erase_if(given, [&](const auto& entry) { return !flags.given(entry.first); });
  return given;
}

}  // namespace limn::cli
