// Stands in for the architectures of Capstone that prof does not use, which keeps them out of the link. Their tables
// hold 70,000 pointers, which the loader would relocate at every start.
#include <capstone/capstone.h>

#define PROF_WITHOUT(architecture)                                                                    \
  extern "C" cs_err architecture##_global_init(void* /*handle*/) { return CS_ERR_ARCH; }              \
  extern "C" cs_err architecture##_option(void* /*handle*/, cs_opt_type /*type*/, size_t /*value*/) { \
    return CS_ERR_ARCH;                                                                               \
  }

PROF_WITHOUT(ARM)
PROF_WITHOUT(EVM)
PROF_WITHOUT(M680X)
PROF_WITHOUT(M68K)
PROF_WITHOUT(Mips)
PROF_WITHOUT(PPC)
PROF_WITHOUT(Sparc)
PROF_WITHOUT(SystemZ)
PROF_WITHOUT(TMS320C64x)
PROF_WITHOUT(XCore)
