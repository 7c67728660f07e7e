#include <absl/strings/escaping.h>
#include <zlib.h>

#include "base/text.h"
#include "web/assets.h"
#include "web/page_data.h"

namespace prof {
namespace {

// The default of 6 takes much longer on the columns, for little gain.
constexpr int kPageDeflateLevel = 4;

Result<std::string> deflate_to_base64(std::string_view data) {
  uLongf size = ::compressBound(data.size());
  Buffer packed(size);
  const int status = ::compress2(packed.data(), &size, as_bytes(data).data(), data.size(), kPageDeflateLevel);
  if (status != Z_OK) return fail(fmt::format("cannot compress the page: {}", ::zError(status)));
  return absl::Base64Escape({as_text(packed).data(), size});
}

// Without their imports, the modules are one.
std::string page_script(std::string_view modules) {
  std::string script;
  for (const std::string_view line : split(modules, '\n')) {
    if (!line.starts_with("import ")) (script += line) += '\n';
  }
  return script;
}

}  // namespace

// Whatever comes from the recording is in the base64, so no name is ever parsed as markup.
Status write_page(Sink& out, std::string_view page, std::string_view modules, std::span<const std::string> data) {
  std::vector<std::pair<std::string_view, std::string>> parts{{"/* STYLE */", std::string(page_style())}};
  for (const std::string& one : data) parts.emplace_back("/* DATA */", PROF_TRY(deflate_to_base64(one)));
  parts.emplace_back("/* SCRIPT */", page_script(modules));
  std::string_view rest = page;
  for (const auto& [place, content] : parts) {
    const size_t at = rest.find(place);
    out.write(rest.substr(0, at));
    out.write(content);
    rest.remove_prefix(at + place.size());
  }
  out.write(rest);
  return {};
}

Status write_html_report(Sink& out, const Report& report, const WebOptions& options) {
  const std::string data = encode_page_data(report, options);
  return write_page(out, page_template(), page_modules(), {&data, 1});
}

}  // namespace prof
