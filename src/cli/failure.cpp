#include "failure.h"

#include <csignal>
#include <cstdio>
#include <new>

#include "limn/core/ascii.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "spelling.h"

namespace limn::cli {

Failure Failure::current() {
  try {
    throw;
  } catch (const Interrupted& stop) {
    return {stop.what(), 128 + stop.signal()};
  } catch (const Cancelled&) {
    return {Interrupted(pending_interrupt()).what(), 128 + pending_interrupt()};
  } catch (const UsageError& error) {
    return {error.what(), 2};
  } catch (const std::bad_alloc&) {
    return {"out of memory; close other programs, or use a smaller batch or model"};
  } catch (const std::exception& error) {
    return {error.what()};
  }
}

void Failure::print() const {
  set_status_line("");
  // As with any filter, a reader such as head that has seen enough needs no complaint.
  if (message == Interrupted(SIGPIPE).what()) return;
  std::fprintf(stderr, "limn: %s\n", escape_controls(spell_flags(message), "\n").c_str());
}

}  // namespace limn::cli
