// With one recording a side: how much of a change the machine may have caused, as far as those two show it.
#pragma once

#include "diff/noise.h"
#include "profile/profile.h"

namespace prof {

// Whether the same work may cost more of this event at one time than at another. It takes the same instructions.
bool depends_on_machine(const Profile::Event& event);

// The kernel's functions that are the first to write to a new page. A virtual machine's host may have to find memory
// for it then, which makes them ten times slower in one run than in the next.
bool clears_new_pages(const Profile::Function& function);

class MachineDrift {
 public:
  // `profile` has the old run as its first event and the new one as its second, with all of their functions.
  MachineDrift(const Profile& profile, std::span<const RunScale> runs);

  // What all functions' costs were multiplied by. Empty if they share no such factor, or too few are well sampled.
  std::optional<double> shared_factor() const { return shared_factor_; }

  // How many standard errors the drift exceeds with this chance.
  static double errors_for(double chance);
  // Adds to the sampling noise that `change` has.
  void widen_noise(CostChange& change, NoiseModel::Measure measure, double errors) const;

  // The least noise of a function of the kernel.
  double kernel_noise() const { return kernel_noise_; }

 private:
  double slice_error(const RunCost& cost, size_t run) const;

  std::array<RunScale, 2> runs_;
  std::array<std::array<double, kDiffSlices>, 2> slice_shares_{};  // of each run's cost
  std::optional<double> shared_factor_;
  double kernel_noise_ = 0;
  double spread_ = 0;  // of functions' own factors around that, beyond sampling error, as a logarithm
};

}  // namespace prof
