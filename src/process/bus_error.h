#pragma once

namespace limn {

/// Installs a SIGBUS handler. If a memory-mapped file is truncated or its disk fails, the process
/// then exits with status 1 and a message that names the file, in place of a bare "Bus error".
void explain_bus_errors();

}  // namespace limn
