// A signal that would end the process only raises a flag. Every long loop polls it, so that work
// stops at a point where it can be saved and no file is left half-written.
#pragma once

#include "limn/core/error.h"

namespace limn {

/// Ends a command with exit status 128 + `signal()`.
class Interrupted : public Cancelled {
 public:
  /// `outcome` says what was kept, if anything.
  explicit Interrupted(int signal, const std::string& outcome = "");
  int signal() const { return signal_; }

 private:
  int signal_;
};

/// Installs the program's signal handlers, SIGBUS's too. A second SIGINT ends the process at once.
void catch_interrupts();
/// Returns the number of the first signal that has arrived, or 0 if none has.
int pending_interrupt();
void throw_if_interrupted();
/// The signal behind a cancellation, which a library call that it broke into cannot name.
int signal_of(const Cancelled& stop);

}  // namespace limn
