#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include "limn/backend/backend.h"

namespace limn {

/// The back end of a dry run, which finds how much memory some work would take on a real device.
/// The models' real host code runs on it, so the answer cannot drift from them. It allocates and
/// computes nothing, and every download from it is zeros.
class SizingBackend final : public Backend {
 public:
  /// `with_workspaces` makes `real` plan each convolution, which is slow.
  SizingBackend(Backend& real, bool with_workspaces)
      : real_(real), with_workspaces_(with_workspaces) {}

  size_t allocated_bytes() const { return allocated_; }
  const Demands& demands() const { return demands_; }

  const DeviceInfo& info() const override { return real_.info(); }
  void* allocate(size_t bytes) override;
  void release(void* memory) noexcept override;
  void copy_to_device(const void* host, void* device, size_t bytes) override;
  void copy_to_host(const void* device, void* host, size_t bytes) override;

  std::vector<TimedOp> time_ops(const std::function<void()>& work) override;
  size_t free_bytes() override { return real_.free_bytes(); }
  size_t workspace_bytes(const ops::Op& op) override { return real_.workspace_bytes(op); }
  size_t bytes_for(const Demands& demands) const override { return real_.bytes_for(demands); }

 private:
  void execute(const ops::Op& op) override;

  Backend& real_;
  bool with_workspaces_;
  uintptr_t next_address_ = kAlignment;
  std::map<void*, size_t> sizes_;
  size_t allocated_ = 0;
  std::set<std::pair<const void*, bool>> packed_;  ///< Weights, and whether transposed.
  Demands demands_;
};

}  // namespace limn
