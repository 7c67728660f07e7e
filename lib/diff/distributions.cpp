#include "diff/distributions.h"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <boost/math/special_functions/beta.hpp>
#include <boost/math/tools/toms748_solve.hpp>
#include <cmath>

namespace prof {
namespace {

// In plain doubles, which is several times faster, and with NaN or infinity in place of an exception.
namespace policies = boost::math::policies;
using MathPolicy =
    policies::policy<policies::promote_double<false>, policies::domain_error<policies::ignore_error>,
                     policies::pole_error<policies::ignore_error>, policies::overflow_error<policies::ignore_error>,
                     policies::evaluation_error<policies::ignore_error>,
                     policies::rounding_error<policies::ignore_error>>;

}  // namespace

double binomial_tail(double hits, double trials, double chance) {
  return hits <= 0 ? 1 : boost::math::ibeta(hits, trials - hits + 1, chance, MathPolicy());
}

// Boost's own quantile of the binomial stops at one hit, and a side with a tiny share of the trials needs less.
double binomial_critical(double trials, double chance, double tail) {
  const double in_a_row = std::log(tail) / std::log(chance);
  if (in_a_row >= trials) return in_a_row;
  // Hoeffding's bound keeps the search short with billions of trials.
  const double mean = trials * chance;
  const double bound = std::min(trials, mean + std::sqrt(-std::log(tail) * trials / 2) + 1);
  const auto excess = [&](double hits) { return binomial_tail(hits, trials, chance) - tail; };
  const auto is_close = [&](double low, double high) { return high - low <= 1e-9 * (bound - mean); };
  boost::uintmax_t most_steps = 64;
  return boost::math::tools::toms748_solve(excess, mean, bound, is_close, most_steps, MathPolicy()).second;
}

double student_critical(double freedom, double tails) {
  return quantile(complement(boost::math::students_t_distribution<double, MathPolicy>(freedom), tails / 2));
}

}  // namespace prof
