#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "limn/core/file.h"

namespace limn {

/// Another program, spoken to a line at a time. No shell is involved, and it ends with this object.
/// If it ends first, or is silent for longer than `patience`, the Error has its last words.
class Conversation {
 public:
  Conversation(std::vector<std::string> command, std::chrono::seconds patience);
  Conversation(const Conversation&) = delete;
  Conversation& operator=(const Conversation&) = delete;
  ~Conversation();

  void say(std::string line);
  std::string hear();

 private:
  void wait_for(short event) const;
  [[noreturn]] void fail(std::string_view what) const;

  std::string name_;
  std::chrono::seconds patience_;
  TemporaryFolder folder_;
  int socket_ = -1;
  int child_ = -1;
  std::string unheard_;
};

}  // namespace limn
