#include "symbols/kernel_listing.h"

#include "base/typed_text.h"
#include "symbols/image_file.h"

namespace prof {

KernelListing::KernelListing(const SymbolOptions& options)
    : roots_(options.roots),
      given_(!options.kallsyms.empty()),
      path_(given_ ? options.kallsyms : roots_.proc + "/kallsyms") {}

const KernelListing::Contents& KernelListing::read() const {
  std::call_once(read_once_, [this] {
    auto text = read_text_file(path_);
    if (!text) {
      contents_.problem = problem_of(text.error());
      status_ = fail(text.error());
      return;
    }
    const bool hidden = !given_ || text->starts_with("00000000");
    contents_.symbols = Kallsyms(std::move(*text));
    if (contents_.symbols.empty()) {
      contents_.problem = hidden ? NameProblem::KernelRestricted : NameProblem::Damaged;
      status_ = fail(hidden ? fmt::format("every address in {} is 0, as the kernel hid them", path_)
                            : fmt::format("{} has no line like 'ffffffff81000000 T _text'", path_),
                     "as root on the recorded machine, run: cat /proc/kallsyms >FILE");
    }
    if (!given_) contents_.modules = read_kernel_modules(roots_);
  });
  return contents_;
}

Status KernelListing::check() const {
  read();
  return status_;
}

}  // namespace prof
