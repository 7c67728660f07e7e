#include "diff/distributions.h"

#include <algorithm>
#include <cmath>

namespace prof {
namespace {

double log_gamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

// The regularised incomplete beta function, by its continued fraction, which converges fast below the mean.
double incomplete_beta(double x, double a, double b) {
  constexpr int kMostTerms = 100'000;
  constexpr double kPrecision = 1e-12;
  if (x <= 0 || x >= 1) return x <= 0 ? 0 : 1;
  const bool mirrored = x > (a + 1) / (a + b + 2);
  if (mirrored) {
    std::swap(a, b);
    x = 1 - x;
  }
  const auto nonzero = [](double value) { return value == 0 ? 1e-300 : value; };
  double fraction = 1;
  double upper = 1;
  double lower = 0;
  for (int term = 1; term < kMostTerms; ++term) {
    const double m = std::floor(term / 2.0);
    const double numerator = x * (term % 2 == 0 ? m * (b - m) : -(a + m) * (a + b + m)) / ((a + term - 1) * (a + term));
    lower = 1 / nonzero(1 + numerator * lower);
    upper = nonzero(1 + numerator / upper);
    fraction *= upper * lower;
    if (std::abs(upper * lower - 1) < kPrecision) break;
  }
  const double log_beta = log_gamma(a) + log_gamma(b) - log_gamma(a + b);
  const double value = std::exp(a * std::log(x) + b * std::log1p(-x) - log_beta) / (a * fraction);
  return mirrored ? 1 - value : value;
}

// Where a falling function comes down to `level`, rounded up.
template <typename Falling>
double where_it_falls_to(double level, double low, double high, Falling falling) {
  constexpr int kHalvings = 32;
  for (int step = 0; step < kHalvings; ++step) {
    const double middle = (low + high) / 2;
    (falling(middle) > level ? low : high) = middle;
  }
  return high;
}

}  // namespace

double binomial_tail(double hits, double trials, double chance) {
  return hits <= 0 ? 1 : incomplete_beta(chance, hits, trials - hits + 1);
}

double binomial_critical(double trials, double chance, double tail) {
  const double in_a_row = std::log(tail) / std::log(chance);
  if (in_a_row >= trials) return in_a_row;
  // Hoeffding's bound keeps the search short, and precise, with billions of trials.
  const double mean = trials * chance;
  const double bound = std::min(trials, mean + std::sqrt(-std::log(tail) * trials / 2) + 1);
  return where_it_falls_to(tail, mean, bound, [&](double hits) { return binomial_tail(hits, trials, chance); });
}

double student_critical(double freedom, double tails) {
  constexpr double kLargestLog = 40;
  return std::exp(where_it_falls_to(tails, -kLargestLog, kLargestLog, [&](double log_t) {
    return incomplete_beta(freedom / (freedom + std::exp(2 * log_t)), freedom / 2, 0.5);
  }));
}

}  // namespace prof
