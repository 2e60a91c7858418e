#include "backend/cuda/attentions.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "backend/cuda/graph.h"
#include "backend/library_search.h"
#include "cuda/kernels.h"
#include "limn/backend/backend.h"
#include "limn/core/error.h"
#include "limn/core/memory.h"

namespace limn::cuda {
namespace {

using AttentionPass = AttentionProblem::Pass;

/// Older versions need other graphs, to avoid faults of their own in the backward pass.
constexpr size_t kOldestForAttention = 91002;
constexpr size_t kOldestWithoutPadding = 91600;
constexpr size_t kOldestForBlackwell = 91800;

/// cuDNN opens NVRTC, and NVRTC its builtins, by their bare names, which the dynamic linker does
/// not find among Python's wheels.
void load_nvrtc() {
  void* nvrtc = open_library(fmt::format("libnvrtc.so.{}", CUDART_VERSION / 1000));
  void* version = dlsym(nvrtc, "nvrtcVersion");
  Dl_info place{};
  int major = 0;
  int minor = 0;
  if (version == nullptr || dladdr(version, &place) == 0) return;
  reinterpret_cast<int (*)(int*, int*)>(version)(&major, &minor);
  const std::string name = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
  dlopen(Path(place.dli_fname).replace_filename(name).c_str(), RTLD_LAZY);
}

/// On Blackwell's server cards, the heuristic does not propose the deterministic backward engine.
/// NVIDIA's own front end names it by these numbers.
std::vector<Descriptor> blackwell_backward_configuration(const Descriptor& graph) {
  const auto knob = [](cudnnBackendKnobType_t type, int64_t value) {
    return Descriptor(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
        .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, type)
        .set_integers(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, {value})
        .finalize();
  };
  Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  engine.set_parts(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {graph})
      .set_integers(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {5});
  if (cudnnGetVersion() < kOldestForBlackwell || !engine.try_finalize()) return {};
  Descriptor configuration(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  configuration.set_parts(CUDNN_ATTR_ENGINECFG_ENGINE, {engine})
      .set_parts(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                 {knob(CUDNN_KNOB_TYPE_KERNEL_CFG, 31), knob(CUDNN_KNOB_TYPE_STAGES, 2)});
  if (!configuration.try_finalize()) return {};
  return {configuration};
}

/// An op's scratch memory: the queries' lengths, the keys' lengths, the means, and cuDNN's own.
struct ScratchLayout {
  explicit ScratchLayout(const AttentionProblem& p)
      : key_lengths(round_up(p.groups * sizeof(int32_t), Backend::kAlignment)),
        means(2 * key_lengths),
        workspace(means + round_up(p.groups * p.heads * p.query_length * sizeof(float),
                                   Backend::kAlignment)) {}

  size_t key_lengths;
  size_t means;
  size_t workspace;
};

}  // namespace

Attentions::Attentions(Stream& stream, cudnnHandle_t handle, const GpuOptions& options,
                       int capability, size_t workspace_limit)
    : stream_(stream),
      handle_(handle),
      capability_(capability),
      workspace_limit_(workspace_limit),
      warn_(options) {}

void Attentions::run(const ops::Attention& op) {
  const Addresses addresses{{AttentionTensor::kOutput, op.out.data},
                            {AttentionTensor::kStatistics, op.statistics.data}};
  if (!try_execute(problem_of(op), op.in, addresses)) cuda::run(stream_, op);
}

void Attentions::run(const ops::AttentionBackward& op) {
  using enum AttentionTensor;
  const Addresses addresses{
      {kOutput, op.output.data},          {kStatistics, op.statistics.data},
      {kGradOutput, op.grad_output.data}, {kGradQueries, op.grad_queries.data},
      {kGradKeys, op.grad_keys.data},     {kGradValues, op.grad_values.data}};
  if (!try_execute(problem_of(op), op.in, addresses)) return cuda::run(stream_, op);
  // cuDNN does not promise to write the gradients of padding.
  if (op.in.lengths) zero_masked_gradients(stream_, op);
}

size_t Attentions::workspace_bytes(const ops::Attention& op) {
  return scratch_bytes(problem_of(op));
}
size_t Attentions::workspace_bytes(const ops::AttentionBackward& op) {
  return scratch_bytes(problem_of(op));
}

size_t Attentions::scratch_bytes(const std::optional<AttentionProblem>& problem) {
  const Plan* plan = problem ? find_plan(*problem) : nullptr;
  return problem && plan != nullptr ? ScratchLayout(*problem).workspace + plan->workspace_bytes : 0;
}

std::optional<AttentionProblem> Attentions::problem_of(const ops::Attention& op) const {
  if (op.weights) return std::nullopt;
  return problem_of(op.in, op.statistics ? AttentionPass::kForward : AttentionPass::kInference);
}

std::optional<AttentionProblem> Attentions::problem_of(const ops::AttentionBackward& op) const {
  return problem_of(op.in, AttentionPass::kBackward);
}

std::optional<AttentionProblem> Attentions::problem_of(const ops::AttentionInputs& in,
                                                       AttentionPass pass) const {
  constexpr int64_t kPack = 8;
  constexpr int64_t kWidestHead = 128;
  const AttentionProblem p{.pass = pass,
                           .type = in.queries.type,
                           .groups = in.group_count(),
                           .query_length = in.rows_per_group(),
                           .kv_length = in.kv_length(),
                           .heads = in.heads,
                           .kv_heads = in.kv_heads(),
                           .head_size = in.head_size(),
                           .query_stride = in.queries.row_stride(),
                           .kv_stride = in.keys.row_stride(),
                           .causal = in.causal,
                           .padded = in.lengths || (pass == AttentionPass::kBackward &&
                                                    cudnnGetVersion() < kOldestWithoutPadding)};
  const bool has_engines = capability_ >= 80 && p.type != DType::kFloat32;
  const bool is_dense =
      !in.groups && !in.causal_positions && !in.slots && p.query_length > 1 && p.kv_length > 1;
  const bool fits = p.head_size <= kWidestHead &&
                    p.head_size % kPack + p.query_stride % kPack + p.kv_stride % kPack == 0;
  return has_engines && is_dense && fits ? std::optional(p) : std::nullopt;
}

const Attentions::Plan* Attentions::find_plan(const AttentionProblem& problem) {
  constexpr size_t kCapacity = 256;
  const std::optional<Plan>* plan = plans_.find(problem);
  if (plan == nullptr) {
    // A plan owns the code of its kernel, which may be queued. A capture may not wait for that.
    if (plans_.size() >= kCapacity && stream_.capturing_graph() == nullptr) {
      stream_.wait();
      plans_.shrink_to(kCapacity - 1);
    }
    plan = &plans_.insert(problem, make_plan(problem));
  }
  return *plan ? &**plan : nullptr;
}

std::optional<Attentions::Plan> Attentions::make_plan(const AttentionProblem& problem) {
  const auto give_up = [&](const std::string& reason) {
    warn_(fmt::format("attention runs on a slower kernel of limn's, since {}", reason));
    return std::nullopt;
  };
  if (cudnnGetVersion() < kOldestForAttention) return give_up("cuDNN is older than 9.10.2");
  try {
    load_nvrtc();
  } catch (const Error& error) {
    return give_up(error.what());
  }

  const AttentionGraph described = describe_attention(problem);
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_)
      .set_parts(CUDNN_ATTR_OPERATIONGRAPH_OPS, described.operations);
  std::vector<Descriptor> candidates;
  if (graph.try_finalize()) {
    const bool is_named =
        problem.pass == AttentionPass::kBackward && capability_ >= 100 && capability_ < 120;
    candidates = is_named ? blackwell_backward_configuration(graph)
                          : configurations(graph, CUDNN_HEUR_MODE_A);
  }
  for (const Descriptor& configuration : candidates) {
    if (std::ranges::count(numerical_notes(configuration.get()),
                           CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) > 0)
      continue;
    const std::optional<Descriptor> plan = try_plan(handle_, configuration);
    if (!plan) continue;
    const size_t bytes = plan->integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    if (bytes <= workspace_limit_) return Plan{*plan, described.tensors, bytes};
    return give_up(
        fmt::format("cuDNN's needs {} of workspace; a smaller ``micro_batch`` needs less",
                    describe_bytes(bytes)));
  }
  return give_up(
      fmt::format("cuDNN {} has no engine for {} queries and {} keys in heads of {} on this card",
                  cudnnGetVersion(), problem.query_length, problem.kv_length, problem.head_size));
}

bool Attentions::try_execute(const std::optional<AttentionProblem>& problem,
                             const ops::AttentionInputs& in, Addresses addresses) {
  using enum AttentionTensor;
  addresses.insert({{kQueries, in.queries.data},
                    {kKeys, in.keys.data},
                    {kValues, in.values.data},
                    {kKeyLengths, in.lengths.data}});
  const auto is_aligned = [](const auto& entry) {
    return reinterpret_cast<uintptr_t>(entry.second) % kCudnnAlignment == 0;
  };
  if (!problem || !std::ranges::all_of(addresses, is_aligned)) return false;
  const Plan* plan = find_plan(*problem);
  if (plan == nullptr) return false;

  const ScratchLayout layout(*problem);
  std::byte* scratch = stream_.scratch(scratch_bytes(problem));
  const auto fill_lengths = [&](AttentionTensor id, size_t offset, int64_t length) {
    addresses[id] = scratch + offset;
    fill_integers(stream_, {scratch + offset, DType::kInt32, {problem->groups}},
                  static_cast<int32_t>(length));
  };
  // Every query counts, so that all of the output is written.
  if (problem->padded) fill_lengths(kQueryLengths, 0, problem->query_length);
  if (problem->padded && !in.lengths)
    fill_lengths(kKeyLengths, layout.key_lengths, problem->kv_length);
  alignas(kCudnnAlignment) const float scale =
      1 / std::sqrt(static_cast<float>(problem->head_size));
  alignas(kCudnnAlignment) const float one = 1;
  alignas(kCudnnAlignment) const float masked = -INFINITY;
  addresses.insert({{kMeans, scratch + layout.means},
                    {kScale, &scale},
                    {kOne, &one},
                    {kPaddingScore, &masked},
                    {kFutureScore, &masked}});

  PlanArguments arguments;
  for (const AttentionTensor id : plan->tensors)
    arguments.add(static_cast<int64_t>(id), addresses.at(id));
  const cudnnStatus_t status =
      arguments.execute(handle_, plan->descriptor, scratch + layout.workspace);
  Graph* graph = stream_.capturing_graph();
  if (status == CUDNN_STATUS_SUCCESS) {
    // The graph may be replayed after the cache has evicted this plan.
    if (graph != nullptr) graph->keep_alive(std::make_shared<Descriptor>(plan->descriptor));
    return true;
  }
  if (graph != nullptr || lacks_resources(status) || stream_.has_faulted())
    check(status, "cudnnBackendExecute");
  warn_(fmt::format("cuDNN's attention gave {}, so a slower kernel of limn's runs it",
                    cudnnGetErrorString(status)));
  plans_.find(*problem)->reset();
  return false;
}

}  // namespace limn::cuda
