#include "runtimes/python/qualified_names.h"

#include <absl/container/flat_hash_set.h>

#include "runtimes/python/objects.h"

namespace prof::python {
namespace {

constexpr size_t kMostQualifiedNames = 100'000;
constexpr size_t kLongestQualifiedName = 256;
constexpr u64 kDictUsed = 16;

bool is_function_code(const ObjectHead& code) {
  constexpr u64 kFlags = 36;
  constexpr u32 kOptimized = 1;
  return code.half(kFlags) & kOptimized;
}

bool qualifies(std::string_view qualified, const std::string& name) {
  return qualified == name || qualified.ends_with("." + name);
}

}  // namespace

class QualifiedNames::Search {
 public:
  Search(QualifiedNames& owner, u64 globals) : owner_(owner), globals_(globals) {}

  void run() {
    seen_.insert(globals_);
    for (const u64 value : values_of(globals_)) visit(value, 0, false);
  }

 private:
  static constexpr int kDeepest = 8;
  static constexpr size_t kMostObjects = 8192;
  static constexpr u64 kMostItems = 4096;

  u64 word(u64 address) const { return owner_.memory_.read<u64>(address).value_or(0); }
  u64 type_of(u64 object) const { return word(object + 8); }
  // Its metaclass's type is `type`, which alone is its own.
  bool is_type(u64 object) const {
    const u64 top = type_of(type_of(object));
    return top != 0 && type_of(top) == top;
  }
  std::string text_at(u64 string) const {
    return read_string(owner_.layout_, owner_.memory_, string, kLongestQualifiedName).value_or("");
  }
  bool is_new(u64 object) { return object != 0 && seen_.size() < kMostObjects && seen_.insert(object).second; }

  std::vector<u64> words_at(u64 address, u64 count) const {
    std::vector<u64> words(count);
    if (!owner_.memory_.read(address, {reinterpret_cast<u8*>(words.data()), count * 8})) words.clear();
    return words;
  }
  std::vector<u64> items_of(u64 tuple) const { return words_at(tuple + 24, std::min(word(tuple + 16), kMostItems)); }

  std::vector<u64> values_of(u64 dict) const {
    const u64 keys = word(dict + 32);
    const u64 slots = word(keys + 8);
    const u64 count = std::min(word(keys + 32), kMostItems);
    if (const u64 apart = word(dict + 40)) return words_at(apart, count);
    const u64 index_width = slots <= 0xff ? 1 : slots <= 0xffff ? 2 : 4;
    const std::vector<u64> entries = words_at(keys + 40 + slots * index_width, count * 3);
    std::vector<u64> values;
    for (size_t index = 2; index < entries.size(); index += 3) values.push_back(entries[index]);
    return values;
  }

  // A member of a class may wrap its function, as a property or a cache does, in one of its first fields.
  void visit(u64 object, int depth, bool may_wrap) {
    constexpr u64 kTypeFlags = 168, kTypeDict = 264;
    constexpr u64 kIsHeapType = u64{1} << 9, kIsDict = u64{1} << 29, kIsType = u64{1} << 31;
    constexpr u64 kIsPlainData = u64{0x1f} << 24;  // an int, list, tuple, bytes or str
    if (depth > kDeepest || !is_new(object)) return;
    const u64 type = type_of(object);
    if (type == owner_.function_type_) return visit_function(object, depth);
    const auto [known, is_first] = type_flags_.try_emplace(type);
    if (is_first && is_type(type)) known->second = word(type + kTypeFlags);
    const u64 flags = known->second;
    if (flags & kIsType) {
      if (!(word(object + kTypeFlags) & kIsHeapType)) return;
      for (const u64 member : values_of(word(object + kTypeDict))) visit(member, depth + 1, true);
    } else if (flags & kIsDict) {
      if (depth == 0 || word(object + kDictUsed) > 16) return;
      for (const u64 value : values_of(object)) visit(value, depth + 1, false);
    } else if (may_wrap && !(flags & kIsPlainData)) {
      for (const u64 field : words_at(object + 16, 6)) {
        if (field % 8 == 0 && field >> 16 != 0) visit(field, depth + 1, false);
      }
    }
  }

  // A decorator's function has the one that it wraps in its closure, and often that one's name as well.
  void visit_function(u64 function, int depth) {
    const bool is_9 = owner_.layout_.minor == 9;
    ObjectHead head;
    if (!head.read(owner_.memory_, function, 112)) return;
    if (head.word(is_9 ? 24 : 16) == globals_) {
      const u64 code = head.word(is_9 ? 16 : 48);
      const std::string name = text_at(word(code + owner_.layout_.code_name));
      const std::string qualified = text_at(head.word(is_9 ? 104 : 40));
      if (qualifies(qualified, name)) add(code, qualified, 0);
    }
    const u64 closure = head.word(is_9 ? 48 : 72);
    if (closure == 0) return;
    for (const u64 cell : items_of(closure)) visit(word(cell + 16), depth + 1, false);
  }

  // With the functions and classes that are defined inside it, whose code is among its constants.
  void add(u64 code, const std::string& qualified, int depth) {
    constexpr u64 kConstants = 56;
    const Layout& layout = owner_.layout_;
    ObjectHead head;
    if (depth > kDeepest || !is_new(code) || !head.read(owner_.memory_, code, layout.code_size())) return;
    owner_.names_[{code, head.word(layout.code_line_table)}] = qualified.substr(0, kLongestQualifiedName * 4);
    const bool is_comprehension = qualified.ends_with("comp>") || qualified.ends_with("<genexpr>");
    const std::string scope = qualified + (is_function_code(head) && !is_comprehension ? ".<locals>." : ".");
    for (const u64 constant : items_of(head.word(kConstants))) {
      if (constants_left_ == 0) return;
      --constants_left_;
      if (type_of(constant) == head.word(8))
        add(constant, scope + text_at(word(constant + layout.code_name)), depth + 1);
    }
  }

  QualifiedNames& owner_;
  const u64 globals_;
  absl::flat_hash_set<u64> seen_;
  absl::flat_hash_map<u64, u64> type_flags_;
  size_t constants_left_ = 2 * kMostObjects;
};

std::string QualifiedNames::find(u64 code, const ObjectHead& head, u64 globals, const std::string& name) {
  if (!is_function_code(head)) return name;
  if (names_.size() + searched_.size() > kMostQualifiedNames) {
    names_.clear();
    searched_.clear();
  }
  const Key key{code, head.word(layout_.code_line_table)};
  if (!names_.contains(key)) {
    const u64 entries = memory_.read<u64>(globals + kDictUsed).value_or(0);
    if (std::exchange(searched_[globals], entries) != entries) Search(*this, globals).run();
  }
  const auto found = names_.find(key);
  return found != names_.end() && qualifies(found->second, name) ? found->second : name;
}

}  // namespace prof::python
