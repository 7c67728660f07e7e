// The source files of this directory that are not C++, as they were when prof was built.
#pragma once

#include <string_view>

namespace prof {

std::string_view page_template();
std::string_view page_style();
// Every module, each after those that it imports.
std::string_view page_modules();
std::string_view diff_page_template();
std::string_view diff_page_modules();
std::string_view svg_style();

}  // namespace prof
