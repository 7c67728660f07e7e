#include "web/assets.h"

// The assembler reads the files, from the top of the tree; the Makefile has the dependencies.
#define PROF_EMBED(symbol, files)                                   \
  asm(".pushsection .rodata\n" #symbol ":\n.irp file," files        \
      "\n.incbin \"lib/web/\\file\"\n.endr\n.byte 0\n.popsection"); \
  extern "C" [[gnu::visibility("hidden")]] const char symbol[]  // NOLINT(bugprone-macro-parentheses)

PROF_EMBED(prof_page_template, "page.html");
PROF_EMBED(prof_page_style, "page.css");
PROF_EMBED(prof_page_modules,
           "dom.js,profile.js,selection.js,branch.js,palette.js,flame.js,clock.js,strip.js,tables.js,page.js");
PROF_EMBED(prof_diff_page_template, "diff_page.html");
PROF_EMBED(prof_diff_page_modules, "dom.js,profile.js,selection.js,branch.js,palette.js,flame.js,diff_page.js");
PROF_EMBED(prof_svg_style, "svg.css");

namespace prof {

std::string_view page_template() { return prof_page_template; }
std::string_view page_style() { return prof_page_style; }
std::string_view page_modules() { return prof_page_modules; }
std::string_view diff_page_template() { return prof_diff_page_template; }
std::string_view diff_page_modules() { return prof_diff_page_modules; }
std::string_view svg_style() { return prof_svg_style; }

}  // namespace prof
