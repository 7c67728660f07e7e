// The kernel's list of its own symbols, its modules' and its BPF programs'. It gives no sizes.
#pragma once

#include "symbols/symbol.h"

namespace prof {

class Kallsyms {
 public:
  struct Match {
    Symbol symbol;
    std::string_view module;  // empty for the kernel itself; "bpf" for a BPF program
  };

  explicit Kallsyms(std::string text);

  // A restricted list, whose addresses are all zero, is empty.
  bool empty() const { return entries_.empty(); }
  // Of a symbol of the kernel itself.
  std::optional<u64> address_of(std::string_view name) const;
  // Where a module's text starts, if its first symbol shows that.
  std::optional<u64> start_of_module(std::string_view module) const;
  // Only code is named.
  std::optional<Match> find(u64 address) const;

 private:
  struct Entry {
    u64 address = 0;
    u32 line_rest = 0;  // where "T name\t[module]" is in the text
    u32 length = 0;
  };
  bool is_code(const Entry& entry) const;
  std::string_view name_of(const Entry& entry) const;
  std::string_view module_of(const Entry& entry) const;

  std::string text_;
  std::vector<Entry> entries_;  // by address, then as listed
};

}  // namespace prof
