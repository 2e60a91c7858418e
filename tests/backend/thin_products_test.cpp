#include "cpu/thin_products.h"

#include "backend/host_array.h"
#include "support/backends.h"

namespace limn::test {
namespace {

class ThinProducts : public BackendTest {};

// The back end streams only weights of tens of MB, so the op table never gets here.
TEST_P(ThinProducts, StreamedWeightsGiveTheProduct) {
  for (const auto& [m, n, k] : std::vector<std::array<int64_t, 3>>{
           {1, 6, 1}, {3, 7, 2050}, {16, 96, 40}, {23, 149, 17}, {41, 47, 33}, {70, 11, 5}}) {
    for (const bool extras : {false, true}) {
      const HostArray a({m, k}, 1), b({n, k}, 2), bias({n}, 3), out({m, n}, 4);
      const std::vector<float> before = out.copy();
      const ops::Gemm op{a, b, extras ? Tensor(bias) : Tensor(), out, false, true, extras};
      const HostArray scratch({cpu::thin_scratch_floats(op)}, 5);
      cpu::multiply_streamed(op, scratch.as<float>());

      RelativeError error;
      for (int64_t i = 0; i < m * n; ++i) {
        double sum = extras ? before[i] + bias[i % n] : 0;
        for (int64_t l = 0; l < k; ++l) sum += a[i / n * k + l] * b[i % n * k + l];
        error.add(out[i], sum);
      }
      EXPECT_LT(error.value(), 2e-6) << ops::describe(op);
      EXPECT_TRUE(out.guards_hold() && scratch.guards_hold()) << ops::describe(op);
    }
  }
}

LIMN_TEST_ON_EVERY_CPU_TARGET(ThinProducts);

}  // namespace
}  // namespace limn::test
