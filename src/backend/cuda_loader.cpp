#include <dlfcn.h>
#include <fmt/format.h>

#include <string_view>

#include "cuda_module.h"
#include "library_search.h"
#include "limn/backend/cuda.h"
#include "limn/core/error.h"
#include "limn/core/program.h"

namespace limn {
namespace {

constexpr std::string_view kModuleName = "liblimn-cuda.so";

template <class Function>
Function* find_function(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

}  // namespace

Path find_cuda_module() {
  if (const auto module = find_module(kModuleName, "LIMN_CUDA_MODULE")) return *module;
  throw Error(
      fmt::format("this limn was built without CUDA (it has no {}); to get it, run "
                  "scripts/build.sh --with-cuda",
                  kModuleName));
}

std::unique_ptr<Backend> open_cuda_backend(const Path& module, const GpuOptions& options,
                                           GpuFacts* facts) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(module, ignored)) {
    throw Error(fmt::format("there is no CUDA module at {}; correct or unset LIMN_CUDA_MODULE",
                            module.string()));
  }
  void* library = open_library(std::filesystem::absolute(module));

  const auto abi = find_function<decltype(limn_cuda_abi)>(library, "limn_cuda_abi");
  const auto open = find_function<decltype(limn_cuda_open)>(library, "limn_cuda_open");
  if (abi == nullptr || open == nullptr) {
    throw Error(fmt::format("{} is not a CUDA module of limn's; correct or unset LIMN_CUDA_MODULE",
                            module.string()));
  }
  if (std::string_view(abi()) != LIMN_CUDA_ABI) {
    throw Error(fmt::format(
        "the CUDA module {} belongs to another version of limn (interface {}, not {}); build both "
        "again with scripts/build.sh --with-cuda",
        module.string(), abi(), LIMN_CUDA_ABI));
  }
  GpuFacts unwanted;

  return std::unique_ptr<Backend>(open(&options, facts != nullptr ? facts : &unwanted));
}

}  // namespace limn
