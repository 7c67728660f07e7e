// The two distributions that a comparison needs.
#pragma once

namespace prof {

// The chance of at least `hits` in `trials`. Neither need be whole.
double binomial_tail(double hits, double trials, double chance);
// The hits at which that falls to `tail`. Where even all the trials would not do, how many would, in a row.
double binomial_critical(double trials, double chance, double tail);
// The size that Student's t exceeds, in either direction, with chance `tails`.
double student_critical(double freedom, double tails);

}  // namespace prof
