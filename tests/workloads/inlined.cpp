// A workload whose inlined frames and lines are known: all the time is on the line marked HOT, in mix(), which is
// inlined in Mixer::round() at INNER, which is inlined in burn() at OUTER. mix() has no linkage name under GCC.
// Usage: inlined [CPU_SECONDS]
#include <cstdlib>
#include <ctime>

namespace work {

[[gnu::always_inline]] static inline unsigned long mix(unsigned long x) {
  __asm__ volatile(".rept 2000\nnop\n.endr" : "+r"(x));  // HOT
  return x;
}

struct Mixer {
  [[gnu::always_inline]] static unsigned long round(unsigned long x) {
    return mix(x) + 1;  // INNER
  }
};

}  // namespace work

extern "C" [[gnu::noinline]] unsigned long burn(unsigned long rounds) {
  unsigned long x = 1;
  for (unsigned long i = 0; i < rounds; i++) {
    x = work::Mixer::round(x);  // OUTER
  }
  return x;
}

int main(int argc, char** argv) {
  const double seconds = argc > 1 ? std::atof(argv[1]) : 1.0;
  unsigned long sum = 0;
  while (static_cast<double>(std::clock()) / CLOCKS_PER_SEC < seconds) sum |= burn(20000 + argc);
  return sum == 0;
}
