#pragma once

#include <string>

namespace limn::cli {

struct Failure {
  std::string message;
  int status = 1;

  /// Of the exception that is being handled.
  static Failure current();
  void print() const;
};

}  // namespace limn::cli
