#include "symbols/kernel_listing.h"

#include "base/file.h"
#include "symbols/image_file.h"

namespace prof {

KernelListing::KernelListing(const SymbolOptions& options)
    : roots_(options.roots),
      given_(!options.kallsyms.empty()),
      path_(given_ ? options.kallsyms : roots_.proc + "/kallsyms") {}

const KernelListing::Contents& KernelListing::read() const {
  std::call_once(read_once_, [this] {
    auto text = read_file(path_);
    if (!text) {
      contents_.problem = problem_of(text.error());
      return;
    }
    const bool hidden = text->starts_with("00000000");
    contents_.symbols = Kallsyms(std::move(*text));
    if (contents_.symbols.empty()) {
      contents_.problem = hidden || !given_ ? NameProblem::KernelRestricted : NameProblem::Unreadable;
    }
    if (!given_) contents_.modules = read_kernel_modules(roots_);
  });
  return contents_;
}

}  // namespace prof
