#include "output.h"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <system_error>

#include "limn/core/error.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"

namespace limn::cli {

void print_line(std::string_view line) {
  set_status_line("");
  std::fwrite(line.data(), 1, line.size(), stdout);
  std::fputc('\n', stdout);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    if (errno == EPIPE) throw Interrupted(SIGPIPE);
    if (errno == EINTR) throw_if_interrupted();
    throw Error("cannot write to standard output: " + std::generic_category().message(errno));
  }
}

void print_json(const nlohmann::json& value) {
  // A file name need not be UTF-8, and one odd name must not cost the whole result.
  print_line(value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace limn::cli
