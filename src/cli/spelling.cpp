#include "spelling.h"

namespace limn::cli {

std::string spell_flags(std::string_view message) {
  constexpr std::string_view kMark = "``";
  std::string spelt;
  for (size_t start = 0; (start = message.find(kMark)) != std::string_view::npos;) {
    spelt += message.substr(0, start);
    message.remove_prefix(start + kMark.size());
    const size_t end = message.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_");
    const bool is_setting =
        end > 0 && end != std::string_view::npos && message.substr(end).starts_with(kMark);
    if (is_setting) {
      spelt.append("--").append(message.substr(0, end));
      message.remove_prefix(end + kMark.size());
    } else {
      spelt += kMark;
    }
  }
  return spelt.append(message);
}

}  // namespace limn::cli
