// The three matrices of Winograd's F(m x m, 3 x 3), worked out by the compiler (Lavin and Gray,
// 2016). With a patch d of m + 2 pixels a side and a filter g, the m x m outputs are
//
//     At [(G g Gt) * (Bt d B)] A
//
// where * is element by element. In one dimension this is multiplying polynomials by evaluating
// them at m + 2 points and interpolating, with the roles of the data and the result exchanged.
#pragma once

#include <array>

namespace limn::cpu::winograd {

/// The finite points; the last is infinity. After 0 they come in pairs p and -p, whose rows in each
/// matrix differ only in the sign of the odd columns.
constexpr std::array<double, 7> kPoints{0, 1, -1, 2, -2, 0.5, -0.5};

/// A transform matrix, with a row for each point.
template <int kPointCount, int kColumnCount>
struct Matrix {
  static constexpr int kRows = kPointCount;
  static constexpr int kColumns = kColumnCount;
  double at[kRows][kColumns]{};
};

/// Evaluates a polynomial at each point. At infinity that leaves its leading coefficient.
template <int kCount, int kTerms>
constexpr Matrix<kCount, kTerms> powers() {
  Matrix<kCount, kTerms> m;
  for (int i = 0; i < kCount - 1; ++i) {
    for (int j = 0; j < kTerms; ++j) m.at[i][j] = j == 0 ? 1 : m.at[i][j - 1] * kPoints[i];
  }
  m.at[kCount - 1][kTerms - 1] = 1;
  return m;
}

/// Row i is the polynomial whose roots are the finite points other than point i.
template <int kCount>
constexpr Matrix<kCount, kCount> lagrange_numerators() {
  Matrix<kCount, kCount> m;
  for (int i = 0; i < kCount; ++i) {
    m.at[i][0] = 1;
    for (int root = 0; root < kCount - 1; ++root) {
      if (root == i) continue;
      for (int j = kCount - 1; j >= 0; --j) {
        m.at[i][j] = (j > 0 ? m.at[i][j - 1] : 0) - kPoints[root] * m.at[i][j];
      }
    }
  }
  return m;
}

/// The filter takes Lagrange's denominators, since it is transformed least often.
template <int kCount>
constexpr Matrix<kCount, 3> powers_over_denominators() {
  Matrix<kCount, 3> m = powers<kCount, 3>();
  for (int i = 0; i < kCount - 1; ++i) {
    for (int other = 0; other < kCount - 1; ++other) {
      for (double& entry : m.at[i]) entry /= other == i ? 1 : kPoints[i] - kPoints[other];
    }
  }
  return m;
}

template <int kTile>
constexpr auto kPatchMatrix = lagrange_numerators<kTile + 2>();  // Bt
template <int kTile>
constexpr auto kFilterMatrix = powers_over_denominators<kTile + 2>();  // G
template <int kTile>
constexpr auto kTileMatrix = powers<kTile + 2, kTile>();  // A

}  // namespace limn::cpu::winograd
