// What each function of a Profile is called, in every view. A name is made the first time it is asked for.
#pragma once

#include <atomic>
#include <memory>

#include "profile/profile.h"

namespace prof {

// Functions that are called the same share one, so its address identifies a name.
struct FunctionName {
  std::string full;   // demangled, or the offset in hex; raw bytes, for formats that do their own quoting
  std::string shown;  // for tables and trees, in the NameForm asked for; safe on a terminal
  bool in_kernel = false;

  // As in a table's column of symbols: "[k] schedule".
  std::string with_level() const { return (in_kernel ? "[k] " : "[.] ") + shown; }
};

inline constexpr std::string_view kInlinedMark = " (inlined)";

// Short names are made for the whole Profile at once, as no two may be alike; only when the first one is needed.
enum class NameForm : u8 { Short, Full };

// Several threads may use one at once. The Profile must outlive it and keep its functions and locations.
class FunctionNames {
 public:
  explicit FunctionNames(const Profile& profile, NameForm form = NameForm::Short);
  ~FunctionNames();

  const FunctionName& of(FunctionId function) const {
    const FunctionName* known = made_[function].load(std::memory_order_acquire);
    return known ? *known : make(function);
  }

  // The name of a location's only frame; null if it has several. This spares a walk over stacks two cache misses.
  const FunctionName* of_sole_frame(LocationId location) const {
    const FunctionName* known = sole_[location].load(std::memory_order_acquire);
    return known ? known : find_sole(location);
  }

  // Every name by which a user may ask for it.
  std::vector<std::string> spellings(FunctionId function) const;

 private:
  const FunctionName& make(FunctionId function) const;
  const FunctionName* find_sole(LocationId location) const;

  struct Store;
  const Profile& profile_;
  NameForm form_;
  mutable std::vector<std::atomic<const FunctionName*>> made_;
  mutable std::vector<std::atomic<const FunctionName*>> sole_;
  std::unique_ptr<Store> store_;
};

// Demangled, where its language has mangling.
std::string full_name_of(const Profile::Function& function);

// "ns::f<int>" for "void ns::f<int>(int) const": the name without parameters, qualifiers or return type.
std::string_view bare_name(std::string_view demangled);

}  // namespace prof
