#pragma once

#include <stdexcept>
#include <string>

namespace limn {

/// A failure that a user can act on. Its message names the cause, the file or setting, and the
/// remedy. Like every message, it writes a setting as ``beam_size``, for the front end to spell.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A GPU has failed. What it holds can no longer be trusted, so nothing is saved after this.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// The caller asked for the work to stop, or a signal broke into a system call.
class Cancelled : public Error {
 public:
  using Error::Error;
};

/// A published model is of a kind that limn does not run.
class UnsupportedModel : public Error {
 public:
  using Error::Error;
};

/// A wrong command line or configuration file: exit status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Returns why `action` failed, or an empty string. A cancellation is no failure, and goes on up.
template <class Action>
std::string failure_of(const Action& action) {
  try {
    action();
    return "";
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace limn
